package adapter_test

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/envelope/sse"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/proxy/adapter"
)

func holding(c *adapter.Config) { c.HoldArtifacts, c.MaxHeld = true, 1000 }

// withDraft is a bare task with an artifact.
func withDraft(id, state, text string) string {
	return fmt.Sprintf(`{"artifacts":[{"artifactId":"a","parts":[{"text":%q}]}],%s`, text, testbed.BareTask(id, state)[1:])
}

// gist lists a text's states, parts and errors.
func gist(text string) string {
	var found []string
	for _, m := range regexp.MustCompile(`(?:TASK_STATE_|"text":"|"reason":")(\w+)`).FindAllStringSubmatch(text, -1) {
		found = append(found, m[1])
	}
	return strings.Join(found, " ")
}

func TestArtifactsWaitForCompleted(t *testing.T) {
	status := func(state string) string { return testbed.Status("t", state) }
	snapshot := func(state string) string { return `{"task":` + withDraft("t", state, "ab") + `}` }
	for name, c := range map[string]struct {
		ending []string
		meddle []func(*adapter.Config)
		want   string
	}{
		"completed":              {[]string{status("WORKING"), status("COMPLETED")}, nil, "WORKING a b COMPLETED"},
		"in a snapshot":          {[]string{testbed.Task("t", "COMPLETED")}, nil, "a b COMPLETED"},
		"summed up on the way":   {[]string{snapshot("WORKING"), testbed.Chunk("t", "c"), status("COMPLETED")}, nil, "WORKING ab c COMPLETED"},
		"failed":                 {[]string{status("FAILED"), snapshot("FAILED")}, nil, "FAILED FAILED"},
		"cancelled":              {[]string{snapshot("CANCELED")}, nil, "CANCELED"},
		"interrupted":            {[]string{status("INPUT_REQUIRED")}, nil, "INPUT_REQUIRED"},
		"of no known kind":       {[]string{`{"draftUpdate":{"text":"c"}}`, status("REJECTED")}, nil, "REJECTED"},
		"too large":              {[]string{testbed.Chunk("t", strings.Repeat("c", 1000)), status("COMPLETED")}, nil, "TOO_MUCH_HELD"},
		"completed by a meddler": {[]string{status("FAILED")}, []func(*adapter.Config){replacing("STATE_FAILED", "STATE_COMPLETED")}, "BROKEN_CHAIN"},
	} {
		events := "data: " + strings.Join(append(story[:3:3], c.ending...), "\n\ndata: ") + "\n\n"
		p := start(t, answering("text/event-stream", events), testbed.Options{}, append(c.meddle, holding)...)
		// A failed check may take the first event with it, if one seal covers both.
		if _, got, _ := p.fetch("POST", send, message); gist(got) != "WORKING "+c.want && (c.meddle == nil || gist(got) != c.want) {
			t.Errorf("%s: got %s", name, got)
		}
	}
}

func TestSealsPassOnlyWithACompletedTask(t *testing.T) {
	for _, name := range []string{"qifengSeals", `qifeng\u0053eals`} {
		for state, want := range map[string]string{"COMPLETED": "COMPLETED", "WORKING": "NOT_FORMAL", "FAILED": "NOT_FORMAL"} {
			sealed := `{"metadata":{"` + name + `":["x"]},` + testbed.BareTask("t", state)[1:]
			p := start(t, answering("text/event-stream", "data: "+`{"task":`+sealed+"}\n\n"), testbed.Options{})
			if _, got, _ := p.fetch("POST", send, message); gist(got) != want {
				t.Errorf("a stream, %s: got %s", state, got)
			}
			p = start(t, answering("application/json", `{"task":`+sealed+"}"), testbed.Options{})
			if _, got, _ := p.fetch("POST", strings.Replace(send, "stream", "send", 1), message); gist(got) != want {
				t.Errorf("a whole answer, %s: got %s", state, got)
			}
		}
	}
}

func TestArtifactsAreHeldAcrossAResume(t *testing.T) {
	puppet := make(testbed.Puppet)
	p := start(t, puppet.ServeHTTP, testbed.Options{Encrypt: true}, holding)
	go func() { (<-puppet).Send(story[0], story[1], testbed.Status("t", "WORKING")) }()
	response := testkit.Must(http.Post(p.url+send+"?A2A-Version=1.0", "application/json", strings.NewReader(message)))
	defer func() { _ = response.Body.Close() }()
	events := sse.NewReader(response.Body, 1<<20)
	sees := func(want string, resumable bool) {
		t.Helper()
		if event, err := events.Next(); err != nil || gist(string(event.Data)) != want || len(event.ID) > 0 != resumable {
			t.Fatalf("got %s %s, %v; want %s", event.ID, event.Data, err, want)
		}
	}
	sees("WORKING", true)
	sees("WORKING", false)
	p.gateway.Restart()
	v := puppet.Expect(t, "POST /a2a/tasks/t:subscribe").Send(story[0], story[2], testbed.Status("t", "AUTH_REQUIRED"))
	sees("WORKING", false)
	sees("AUTH_REQUIRED", false)
	v.Send(story[3]).Close()
	for _, want := range []string{"a", "b", "COMPLETED"} {
		sees(want, true)
	}
}

func TestWholeAnswersHaveOnlyCompletedArtifacts(t *testing.T) {
	failed, done := withDraft("f", "FAILED", "draft"), withDraft("d", "COMPLETED", "final")
	p := start(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, map[string]string{
			"/a2a/message:send?f": `{"task":` + failed + `}`, "/a2a/message:send?d": `{"task":` + done + `}`,
			"/a2a/message:send?m": `{"message":{"parts":[{"text":"hello"}]}}`, "/a2a/message:send?x": `{"result":` + failed + `}`,
			"/a2a/tasks/f": failed, "/a2a/tasks/f:cancel": failed, "/a2a/tasks/d": done,
			"/a2a/tasks?pageSize=100": `{"tasks":[` + failed + `,` + done + `]}`,
		}[r.RequestURI])
	}, testbed.Options{}, holding)
	for _, c := range [][3]string{
		{"POST", "message:send?f", "FAILED"}, {"POST", "message:send?d", "final COMPLETED"}, {"POST", "message:send?m", "hello"}, {"POST", "message:send?x", "NOT_HELD"},
		{"GET", "tasks/f", "FAILED"}, {"POST", "tasks/f:cancel", "FAILED"}, {"GET", "tasks/d", "final COMPLETED"}, {"GET", "tasks", "FAILED final COMPLETED"},
	} {
		if _, got, _ := p.fetch(c[0], "/a2a/"+c[1], "{}"); gist(got) != c[2] {
			t.Errorf("%s: got %s", c[1], got)
		}
	}
}
