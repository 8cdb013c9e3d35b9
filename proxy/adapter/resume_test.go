package adapter_test

import (
	"errors"
	"io"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope/sse"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/proxy/adapter"
)

const (
	send    = "/a2a/message:stream"
	message = `{"message":{"messageId":"消息"}}`
)

var story = []string{testbed.Task("t", "WORKING"), testbed.Chunk("t", "a"), testbed.Chunk("t", "b"), testbed.Status("t", "COMPLETED")}

func TestAgentSeesOneStreamWhereverItIsCut(t *testing.T) {
	for tenths := range 10 {
		var tries atomic.Int64
		p := start(t, func(w http.ResponseWriter, r *http.Request) {
			for _, event := range story {
				answering("text/event-stream", "data: "+event+"\n\n")(w, r)
				time.Sleep(5 * time.Millisecond)
			}
		}, testbed.Options{}, meddling(func(r *http.Response, body string) string {
			switch tries.Add(1) {
			case 1, 3:
				return body[:len(body)*tenths/10]
			case 2: // a balancer's own
				r.StatusCode, r.Header = 502, nil
			}
			return body
		}))
		_, got, err := p.fetch("POST", send, message)
		got = regexp.MustCompile(`id: \w+-`).ReplaceAllString(got, "")
		var want string
		for i, event := range story {
			want += string(rune('1'+i)) + "\ndata: " + event + "\n\n"
		}
		if got != want || err != nil || p.gateway.Forwarded.Load() != 1 || strings.Contains(p.log.String(), "alert") {
			t.Errorf("cut at %d/10: got %q, %v, after %d calls\n%s", tenths, got, err, p.gateway.Forwarded.Load(), &p.log)
		}
	}
}

func TestResumingAcrossARestart(t *testing.T) {
	t.Parallel()
	puppet := make(testbed.Puppet)
	p := start(t, puppet.ServeHTTP, testbed.Options{Encrypt: true}, func(c *adapter.Config) { c.ResumeFor = 5 * time.Second })
	go func() { (<-puppet).Send(story[0]) }()
	response := testkit.Must(http.Post(p.url+send+"?A2A-Version=1.0", "application/json", strings.NewReader(message)))
	defer func() { _ = response.Body.Close() }()
	events := sse.NewReader(response.Body, 1<<20)
	sees := func(want string) {
		t.Helper()
		if event, err := events.Next(); err != nil || !strings.Contains(string(event.Data), want) {
			t.Fatalf("got %s, %v; want %s", event.Data, err, want)
		}
	}
	sees(story[0])
	p.gateway.Restart()
	puppet.Expect(t, "POST /a2a/tasks/t:subscribe").Send(story[:2]...)
	sees(story[0])
	sees(story[1])

	p.gateway.Stop() // for longer than the adapter tries
	sees(`"reason":"UNAVAILABLE"`)
	if _, err := events.Next(); !errors.Is(err, io.EOF) {
		t.Errorf("the stream ended with %v", err)
	}
}

func TestWhatIsNotResumed(t *testing.T) {
	whole := "data: " + strings.Join(story, "\n\ndata: ") + "\n\n"
	cutEnd := func(_ *http.Response, body string) string {
		return body[:strings.Index(body, "event: bank.stream-completed")]
	}
	for name, c := range map[string]struct {
		target, body, events string
		meddle               func(*http.Response, string) string
		want                 string
	}{
		"an altered stream":    {send, message, whole, func(_ *http.Response, b string) string { return strings.Replace(b, `"b"`, `"c"`, 1) }, "BROKEN_CHAIN"},
		"a send without a key": {send, `{"message":{}}`, whole, cutEnd, "TRUNCATED"},
		"MCP":                  {"/mcp", testbed.MCP(1, "server/discover", `{}`), whole, cutEnd, "truncated"},
	} {
		var tries atomic.Int64
		p := start(t, answering("text/event-stream", c.events), testbed.Options{}, meddling(func(r *http.Response, body string) string {
			tries.Add(1)
			return c.meddle(r, body)
		}))
		if _, got, _ := p.fetch("POST", c.target, c.body); !strings.Contains(got, c.want) || tries.Load() != 1 {
			t.Errorf("%s: got %q after %d tries", name, got, tries.Load())
		}
	}
}
