package pipeline_test

import (
	"errors"
	"io"
	"net/http"
	"regexp"
	"testing"

	"go.uber.org/goleak"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, testbed.ProcessWide...) }

type gateway struct {
	*testbed.Gateway
	// Partner signs, and may be another than the set-up's.
	Partner *config.Adapter
	t       *testing.T
}

func start(t *testing.T, upstream http.HandlerFunc, options testbed.Options) gateway {
	g := testbed.Start(t, upstream, options)
	return gateway{g, g.Partner, t}
}

func limits(change func(*config.Limits)) testbed.Options {
	return testbed.Options{Config: func(c *config.Gateway) { change(&c.Limits) }}
}

func (g gateway) sign(method, target, body string, headers ...string) *testbed.Request {
	return testbed.Sign(g.Partner, method, target, body, headers...)
}

func (g gateway) dial() *testbed.Conn { return testbed.Dial(g.t, g.Address) }

// verify fails the test unless the answer is whole and sealed.
func (g gateway) verify(request *testbed.Request, response *http.Response) (*envelope.Head, string) {
	g.t.Helper()
	body := testkit.Must(io.ReadAll(response.Body))
	head, plaintext, err := testbed.Verifier(g.Partner, request.SignedRequest).Response(&envelope.Response{
		Status: response.StatusCode, Head: response.Header.Get("Bank-Head"), Seal: response.Header.Get("Bank-Seal"), Body: body,
	})
	if err != nil {
		g.t.Fatalf("%s %.200s: %v", response.Status, body, err)
	}
	return head, string(plaintext)
}

func (g gateway) call(method, target, body string, headers ...string) (*envelope.Head, string) {
	g.t.Helper()
	request := g.sign(method, target, body, headers...)
	return g.verify(request, g.dial().Send(request.Wire()))
}

type stream struct {
	*envelope.StreamReader
	conn *testbed.Conn
}

func (g gateway) open(method, target, body string, headers ...string) stream {
	request, conn := g.sign(method, target, body, headers...), g.dial()
	verifier := testbed.Verifier(g.Partner, request.SignedRequest)
	cursor, _ := envelope.ParseCursor(request.Header["last-event-id"])
	verifier.ResumeAfter = cursor.Seq
	return stream{verifier.Stream(conn.Send(request.Wire()).Body), conn}
}

func (s stream) expect(t *testing.T, data string) {
	t.Helper()
	if event, err := s.Next(); err != nil || string(event.Data) != data {
		t.Fatalf("got %+v, %v; want %q", event, err, data)
	}
}

// rest returns the remaining events as native SSE, and the reason or error class.
func (s stream) rest() (native, ending string) {
	var events []byte
	for {
		event, err := s.Next()
		if end, ok := errors.AsType[*envelope.EndError](err); ok {
			return string(events), string(end.Reason)
		} else if class, ok := errors.AsType[envelope.Class](err); ok {
			return string(events), string(class)
		} else if err != nil {
			return string(events), "complete"
		}
		events = event.AppendNative(events)
	}
}

// withoutID drops the request's digest from a refusal, so that two can be compared.
func withoutID(refusal string) string {
	return regexp.MustCompile(`[0-9a-f]{64}`).ReplaceAllString(refusal, "")
}

func echo(w http.ResponseWriter, r *http.Request) {
	_, _ = w.Write(testkit.Must(io.ReadAll(r.Body)))
}

// send writes part of an event stream, and flushes it.
func send(w http.ResponseWriter, text string) error {
	w.Header().Set("Content-Type", "text/event-stream")
	_, err := io.WriteString(w, text)
	return errors.Join(err, http.NewResponseController(w).Flush())
}

// raw answers with exactly these bytes, and then closes or, with hold, waits for the gateway to.
func raw(text string, hold bool) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		defer func() { _ = conn.Close() }()
		if _, err := io.WriteString(conn, text); err == nil && hold {
			_, _ = io.Copy(io.Discard, conn)
		}
	}
}
