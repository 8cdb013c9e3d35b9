package testbed

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"
)

// A Puppet is an upstream that leaves each request for the test to answer.
type Puppet chan *Visit

// A Visit is one request to a Puppet.
type Visit struct {
	*http.Request
	steps chan func(http.ResponseWriter)
}

func (p Puppet) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body) // or a closed connection goes unnoticed
	v := &Visit{r, make(chan func(http.ResponseWriter), 100)}
	for offer := p; ; {
		select {
		case offer <- v:
			offer = nil
		case step, more := <-v.steps:
			if !more {
				return
			}
			step(w)
		case <-r.Context().Done():
			return
		}
	}
}

// Expect returns the next request, which must have this method and target.
func (p Puppet) Expect(t testing.TB, request string) *Visit {
	t.Helper()
	select {
	case v := <-p:
		if got := v.Method + " " + v.RequestURI; got != request {
			t.Fatalf("the upstream got %s, not %s", got, request)
		}
		return v
	case <-time.After(20 * time.Second):
		t.Fatalf("the upstream never got %s", request)
		return nil
	}
}

// Send writes events with this data, all at once.
func (v *Visit) Send(data ...string) *Visit {
	var text strings.Builder
	for _, d := range data {
		text.WriteString("data: " + d + "\n\n")
	}
	return v.Write(text.String())
}

// Write writes a part of an event stream.
func (v *Visit) Write(text string) *Visit {
	v.steps <- func(w http.ResponseWriter) {
		w.Header().Set("Content-Type", "text/event-stream")
		_, _ = io.WriteString(w, text)
		_ = http.NewResponseController(w).Flush()
	}
	return v
}

// Answer gives a whole answer.
func (v *Visit) Answer(status int, body string) {
	v.steps <- func(w http.ResponseWriter) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
	v.Close()
}

// Close ends the answer cleanly.
func (v *Visit) Close() { close(v.steps) }

// Cut aborts the connection.
func (v *Visit) Cut() { v.steps <- func(http.ResponseWriter) { panic(http.ErrAbortHandler) } }

// BareTask is an A2A task in the context "c-" + id.
func BareTask(id, state string) string {
	return fmt.Sprintf(`{"id":%q,"contextId":"c-%[1]s","status":{"state":"TASK_STATE_%s"}}`, id, state)
}

// Task is the event of a whole task.
func Task(id, state string) string { return `{"task":` + BareTask(id, state) + `}` }

// Status is the event of a new state.
func Status(id, state string) string {
	return fmt.Sprintf(`{"statusUpdate":{"taskId":%q,"status":{"state":"TASK_STATE_%s"}}}`, id, state)
}

// Chunk is the event of one more part of an artifact.
func Chunk(id, text string) string {
	return fmt.Sprintf(`{"artifactUpdate":{"taskId":%q,"append":true,"artifact":{"artifactId":"a","parts":[{"text":%q}]}}}`, id, text)
}

// Card is a small agent card, which says that there is an extended one.
func Card(name string) string {
	return fmt.Sprintf(`{"name":%q,"capabilities":{"extendedAgentCard":true},"supportedInterfaces":[`+
		`{"url":"http://inside.invalid/a2a","protocolBinding":"HTTP+JSON","protocolVersion":"1.0"}]}`, name)
}
