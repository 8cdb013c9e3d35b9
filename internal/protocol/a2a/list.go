package a2a

import (
	"encoding/json"
	"errors"
	"net/url"
	"strconv"

	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
)

// MaxPageSize is the most tasks in a page.
const MaxPageSize = 100

// A ListQuery is what ListTasks asks for.
type ListQuery struct {
	PageSize  int
	PageToken string
	// Filters are the other parameters that A2A defines.
	Filters url.Values
}

// ReadListQuery drops what A2A does not define, since a server might page by it.
func ReadListQuery(query string) (ListQuery, *call.Fault) {
	values, err := url.ParseQuery(query)
	if err != nil {
		return ListQuery{}, call.BadRequest("the query cannot be read: %v", err)
	}
	q := ListQuery{PageSize: 50, PageToken: values.Get("pageToken"), Filters: url.Values{}}
	if size := values.Get("pageSize"); size != "" {
		if q.PageSize, _ = strconv.Atoi(size); q.PageSize < 1 || q.PageSize > MaxPageSize {
			return q, call.BadRequest("pageSize must be from 1 to %d", MaxPageSize)
		}
	}
	for _, name := range []string{"contextId", "status", "historyLength", "statusTimestampAfter", "includeArtifacts", "tenant"} {
		if values.Has(name) {
			q.Filters.Set(name, values.Get(name))
		}
	}
	return q, nil
}

// A Page is the answer to ListTasks.
type Page struct {
	Tasks         []json.RawMessage `json:"tasks"`
	NextPageToken string            `json:"nextPageToken"`
	PageSize      int               `json:"pageSize"`
	TotalSize     int               `json:"totalSize"`
}

// ReadPage reads an upstream's page.
func ReadPage(body []byte) (page Page, err error) {
	if json.Unmarshal(body, &page) != nil {
		return page, errors.New("the answer is not a page of tasks")
	}
	return page, nil
}

// JSON encodes the page.
func (p Page) JSON() []byte { return jsonscan.Encode(p) }
