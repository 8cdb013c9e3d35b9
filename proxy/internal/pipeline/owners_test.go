package pipeline_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
)

func TestAnothersTaskLooksUnknown(t *testing.T) {
	a := startAgent(t, testbed.Options{})
	s, _ := a.send(newTask, of(working))
	cursor := s.sees(t, "1 "+working).String()
	for _, c := range [][2]string{
		{"GET /a2a/tasks/ID", ""},
		{"POST /a2a/tasks/ID:cancel", ""},
		{"POST /a2a/tasks/ID:subscribe", ""},
		{streamSend, `{"message":{"taskId":"ID"}}`},
		{wholeSend, `{"message":{"referenceTaskIds":["ID"]}}`},
	} {
		ask := func(id string) string {
			return a.rival().whole(strings.Replace(c[0], "ID", id, 1), strings.Replace(c[1], "ID", id, 1), "Last-Event-ID", cursor)
		}
		if theirs, unknown := ask("t"), ask("u"); withoutID(theirs) != withoutID(unknown) || !strings.HasPrefix(theirs, "404") || !strings.Contains(theirs, "TASK_NOT_FOUND") {
			t.Errorf("%s: another's got %s, and an unknown one %s", c, theirs, unknown)
		}
	}
	a.refuses("400 INVALID_ARGUMENT", "POST /a2a/tasks/t:cancel", `{"id":"u"}`)
	if calls := a.Forwarded.Load(); calls != 1 {
		t.Errorf("the upstream had %d calls", calls)
	}

	// Nor does an upstream's mix-up give it away.
	if got := a.rival().answered(wholeSend, newTask, 200, working); !strings.HasPrefix(got, "502") {
		t.Errorf("got %s", got)
	}
	a.answered(getTask, "", 200, "{}")
	a.answered(wholeSend, `{"message":{"contextId":"c-t","referenceTaskIds":["t"]}}`, 200, `{"message":{}}`)
}

func TestRouteMayRefuseMadeUpContexts(t *testing.T) {
	const body = `{"message":{"contextId":"mine"}}`
	a := startAgent(t, testbed.Options{Config: func(c *config.Gateway) { c.Routes[1].KnownContextsOnly = true }})
	a.refuses("404 TASK_NOT_FOUND", wholeSend, body)
	a.answered(wholeSend, newTask, 200, body)
	a.answered(wholeSend, body, 200, body)
	a.rival().refuses("404 TASK_NOT_FOUND", wholeSend, body)
}

func rpc(id int, method, params string) string {
	return testbed.MCP(id, method, params)
}

func TestMCPTasksHaveOwners(t *testing.T) {
	a := startAgent(t, testbed.Options{})
	created := func(id string) string { return `{"id":1,"result":{"resultType":"task","taskId":"` + id + `"}}` }
	a.answered("POST /mcp", rpc(1, "tools/call", `{"name":"x"}`), 200, created("whole"))
	s := later(func() stream { return a.stream("POST /mcp", rpc(1, "tools/call", `{"name":"x"}`)) })
	a.expect("POST /mcp").Send(created("streamed"))
	s().sees(t, "0 "+created("streamed"), "complete")

	for _, id := range []string{"whole", "streamed"} {
		named := `{"taskId":"` + id + `"}`
		for _, request := range []string{
			rpc(2, "tasks/get", named), rpc(2, "tasks/update", named), rpc(2, "tasks/cancel", named),
			rpc(2, "subscriptions/listen", `{"notifications":{"taskIds":["`+id+`"]}}`),
		} {
			a.rival().refuses("400 -32602", "POST /mcp", request)
			a.answered("POST /mcp", request, 200, "{}")
		}
	}
}

func TestListsHoldOnlyTheCallersTasks(t *testing.T) {
	const total = 250
	g := start(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			_, _ = fmt.Fprint(w, task(r.URL.Query().Get("id"), "COMPLETED"))
			return
		}
		from, _ := strconv.Atoi(strings.TrimPrefix(r.FormValue("pageToken"), "secret-"))
		size, _ := strconv.Atoi(r.FormValue("pageSize"))
		var tasks []string
		for i := from; i < min(from+size, total); i++ {
			tasks = append(tasks, testbed.BareTask(strconv.Itoa(i), "COMPLETED"))
		}
		next := map[bool]string{true: fmt.Sprint("secret-", from+size)}[from+size < total]
		_, _ = fmt.Fprintf(w, `{"tasks":[%s],"nextPageToken":%q,"totalSize":%d}`, strings.Join(tasks, ","), next, total)
	}, testbed.Options{Config: func(c *config.Gateway) { addApp(c, "rival") }})
	a := agent{gateway: g}
	mine := []string{"3", "4", "5", "99", "100", "230", "249"}
	for _, id := range mine {
		a.whole(wholeSend+"?id="+id, newTask)
	}
	a.rival().whole(wholeSend+"?id=6", newTask)

	var listed []string
	for token, more := "", true; more; more = token != "" {
		var page struct {
			Tasks         []struct{ ID string }
			NextPageToken string
			TotalSize     int
		}
		got := a.whole("GET /a2a/tasks?pageSize=2&pageToken="+token, "")
		if err := json.Unmarshal([]byte(got[4:]), &page); err != nil || len(page.Tasks) > 2 || page.TotalSize > len(mine) || strings.Contains(got, "secret") {
			t.Fatalf("got %s", got)
		}
		for _, task := range page.Tasks {
			listed = append(listed, task.ID)
		}
		if token = page.NextPageToken; token != "" {
			a.rival().refuses("400 pageToken", "GET /a2a/tasks?pageToken="+token, "")
		}
	}
	if !slices.Equal(listed, mine) {
		t.Errorf("listed %v", listed)
	}
}
