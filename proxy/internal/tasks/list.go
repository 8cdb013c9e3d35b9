package tasks

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/transport/relay"
	"github.com/qifeng-gateway/qifeng/internal/transport/upstream"
)

// listBudget is how many of the upstream's pages one of ours may cost.
const listBudget = 20

// A listing is one caller's pass over the upstream's list.
type listing struct {
	*Manager
	call    *call.Call
	request upstream.Request
	query   a2a.ListQuery
	mark    bookmark
}

// A bookmark is a page token. It is encrypted, since the upstream's own may
// name another caller's task.
type bookmark struct {
	Upstream string `json:"u"`
	Passed   int    `json:"n"`
}

// A Filter changes each task to what the caller may see of it, which is nil for nothing.
type Filter func(tasks []json.RawMessage) *call.Fault

// List answers ListTasks with what passes the filter. Its totalSize counts those met
// so far, since the upstream's counts everyone's.
func (m *Manager) List(ctx context.Context, c *call.Call, request *upstream.Request, filter Filter) (*relay.Answer, *call.Fault) {
	l := &listing{Manager: m, call: c, request: *request}
	var query string
	var fault *call.Fault
	l.request.Target, query, _ = strings.Cut(request.Target, "?")
	if l.query, fault = a2a.ReadListQuery(query); fault != nil {
		return nil, fault
	}
	if l.query.PageToken != "" && !l.openMark() {
		return nil, call.BadRequest("pageToken is not one that was given to this caller")
	}

	var answer *relay.Answer
	ours := a2a.Page{Tasks: []json.RawMessage{}, PageSize: l.query.PageSize}
	for size, budget := a2a.MaxPageSize, listBudget; budget > 0 && len(ours.Tasks) < ours.PageSize; budget-- {
		var page a2a.Page
		if answer, page, fault = l.fetch(ctx, size); fault != nil || answer.Status != http.StatusOK {
			return answer, fault
		}
		if fault = filter(page.Tasks); fault != nil {
			return nil, fault
		}
		own := placesLeft(page)
		ours.TotalSize = max(ours.TotalSize, l.mark.Passed+len(own))
		if room := ours.PageSize - len(ours.Tasks); len(own) > room && own[room] < size {
			size = own[room] // ask again for less, to get a token for just that place
			continue
		}
		for _, i := range own {
			if fault = m.checkListed(ctx, c.Route.Path, page.Tasks[i]); fault != nil {
				return nil, fault
			}
			ours.Tasks = append(ours.Tasks, page.Tasks[i])
		}
		if l.mark = (bookmark{page.NextPageToken, l.mark.Passed + len(own)}); page.NextPageToken == "" {
			break
		}
	}
	if l.mark.Upstream != "" {
		ours.NextPageToken = l.sealMark()
	}
	return &relay.Answer{Status: http.StatusOK, Headers: map[string]string{"content-type": answer.Headers["content-type"]}, Body: ours.JSON()}, nil
}

func (l *listing) fetch(ctx context.Context, size int) (answer *relay.Answer, page a2a.Page, fault *call.Fault) {
	request, query := l.request, maps.Clone(l.query.Filters)
	if query.Set("pageSize", strconv.Itoa(size)); l.mark.Upstream != "" {
		query.Set("pageToken", l.mark.Upstream)
	}
	request.Target += "?" + query.Encode()
	response, err := l.Agent(l.call.Route.Path).Do(ctx, &request, time.Now().Add(l.Timeout))
	if err != nil {
		return nil, page, upstream.Fault(err)
	}
	defer response.Close()
	answer = &relay.Answer{Status: response.Status, Headers: response.Headers(l.call.Route.ResponseHeaders)}
	if answer.Body, err = response.ReadAll(l.MaxBody); err == nil && answer.Status < http.StatusBadRequest {
		answer.Status = http.StatusOK // so that nothing but an error passes unfiltered
		page, err = a2a.ReadPage(answer.Body)
	}
	if err != nil {
		return nil, page, upstream.Fault(err)
	}
	return answer, page, nil
}

func placesLeft(page a2a.Page) (places []int) {
	for i, task := range page.Tasks {
		if task != nil {
			places = append(places, i)
		}
	}
	return places
}

func (l *listing) markPlace() []byte {
	return append([]byte("page\n"), call.Object{"route": l.call.Route.Path, "caller": l.call.Caller.Principal}.JSON()...)
}

func (l *listing) sealMark() string {
	return base64.RawURLEncoding.EncodeToString(l.Book.Vault.SealJSON(l.mark, l.markPlace()))
}

func (l *listing) openMark() bool {
	sealed, err := base64.RawURLEncoding.DecodeString(l.query.PageToken)
	return err == nil && l.Book.Vault.OpenJSON(sealed, l.markPlace(), &l.mark) == nil
}
