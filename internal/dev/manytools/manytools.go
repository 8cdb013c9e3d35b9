// Package manytools simulates a bank's MCP servers, for measuring a route that gathers them.
// Their tools are made up, of about 1 KB each, and the same in every run.
package manytools

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"

	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
)

const toolsInPage = 250

// Servers is one handler for them all. Each is at the path of its Name.
type Servers struct {
	servers []server
	each    int
}

type server struct {
	mu        sync.Mutex
	pages     map[int][]byte // by their first tool, so that making them is not what is measured
	revisions map[int]int    // by tool
	lists     int
}

// New returns a number of servers, with so many tools each.
func New(servers, each int) *Servers { return &Servers{make([]server, servers), each} }

// Name returns a server's. With an underscore, that is its prefix.
func Name(server int) string { return fmt.Sprintf("s%03d", server) }

// Config returns the value of a route's key "servers", on one line, for a handler at that URL.
func (s *Servers) Config(url string) string {
	entries := make([]string, len(s.servers))
	for i := range entries {
		entries[i] = fmt.Sprintf("{name: %s, upstream: %q}", Name(i), url+"/"+Name(i))
	}
	return "[" + strings.Join(entries, ", ") + "]"
}

// Change gives one tool another description.
func (s *Servers) Change(server, tool int) {
	one := &s.servers[server]
	one.mu.Lock()
	defer one.mu.Unlock()
	if one.revisions == nil {
		one.revisions = map[int]int{}
	}
	one.revisions[tool]++
	delete(one.pages, tool-tool%toolsInPage)
}

// Lists returns how often a server has been asked for its first page of tools.
func (s *Servers) Lists(server int) int {
	one := &s.servers[server]
	one.mu.Lock()
	defer one.mu.Unlock()
	return one.lists
}

func (s *Servers) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	server, err := strconv.Atoi(strings.TrimPrefix(r.URL.Path, "/s"))
	if err != nil || server < 0 || server >= len(s.servers) {
		http.NotFound(w, r)
		return
	}
	body, _ := io.ReadAll(r.Body) // what is cut has no method
	request, result := mcp.ReadNamed(body), []byte(nil)
	switch request.Method {
	case mcp.Discover:
		result = []byte(`{"resultType":"complete","supportedVersions":["` + mcp.Revision + `"],"capabilities":{"tools":{}}}`)
	case mcp.ListTools:
		from, _ := strconv.Atoi(string(jsonscan.Text(jsonscan.Get(body, "params", "cursor"))))
		result = s.page(server, max(from, 0))
	case mcp.CallTool:
		result = fmt.Appendf(nil, `{"resultType":"complete","content":[{"type":"text","text":"done by %s"}]}`, Name(server))
	default:
		http.NotFound(w, r)
		return
	}
	response := mcp.Respond(request.ID, result)
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(len(response)))
	_, _ = w.Write(response)
}

func (s *Servers) page(server, from int) []byte {
	one := &s.servers[server]
	one.mu.Lock()
	defer one.mu.Unlock()
	if from == 0 {
		one.lists++
	}
	if page := one.pages[from]; page != nil {
		return page
	}
	var tools [][]byte
	to, next := min(from+toolsInPage, s.each), ""
	for tool := from; tool < to; tool++ {
		tools = append(tools, Definition(server, tool, one.revisions[tool]))
	}
	if to < s.each {
		next = fmt.Sprintf(`,"nextCursor":"%d"`, to)
	}
	if one.pages == nil {
		one.pages = map[int][]byte{}
	}
	one.pages[from] = fmt.Appendf(nil, `{"resultType":"complete","tools":[%s]%s}`, bytes.Join(tools, []byte(",")), next)
	return one.pages[from]
}
