package tasks

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/a2a"
	"github.com/qifeng-gateway/qifeng/internal/call"
	"github.com/qifeng-gateway/qifeng/internal/jsonscan"
	"github.com/qifeng-gateway/qifeng/internal/owners"
	"github.com/qifeng-gateway/qifeng/internal/relay"
	"github.com/qifeng-gateway/qifeng/internal/upstream"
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

// List answers ListTasks with the caller's own. Its totalSize counts those met
// so far, since the upstream's counts everyone's.
func (m *Manager) List(ctx context.Context, c *call.Call, request *upstream.Request) (*relay.Answer, *call.Fault) {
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
		own, err := l.own(ctx, page)
		if err != nil {
			return nil, call.LedgerFault(err)
		}
		ours.TotalSize = max(ours.TotalSize, l.mark.Passed+len(own))
		if room := ours.PageSize - len(ours.Tasks); len(own) > room && own[room] < size {
			size = own[room] // ask again for less, to get a token for just that place
			continue
		}
		for _, i := range own {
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
	response, err := l.Agents[l.call.Route.Path].Client.Do(ctx, &request, time.Now().Add(l.Timeout))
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

// own returns the places of the caller's tasks in a page.
func (l *listing) own(ctx context.Context, page a2a.Page) (places []int, err error) {
	for i, task := range page.Tasks {
		id := jsonscan.Text(jsonscan.Get(task, "id"))
		if err := l.Owners.Check(ctx, owners.Task(l.call.Route.Path, string(id)), l.call.Caller); err == nil {
			places = append(places, i)
		} else if !errors.Is(err, owners.ErrNotOwner) {
			return nil, err
		}
	}
	return places, nil
}

func (l *listing) markPlace() []byte {
	return append([]byte("page\n"), call.Object{"route": l.call.Route.Path, "caller": l.call.Caller}.JSON()...)
}

func (l *listing) sealMark() string {
	text, _ := json.Marshal(l.mark)
	return base64.RawURLEncoding.EncodeToString(l.Book.Vault.Seal(nil, text, l.markPlace()))
}

func (l *listing) openMark() bool {
	text, err := base64.RawURLEncoding.DecodeString(l.query.PageToken)
	if err == nil {
		text, err = l.Book.Vault.Open(text, l.markPlace())
	}
	return err == nil && json.Unmarshal(text, &l.mark) == nil
}
