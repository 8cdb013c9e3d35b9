package adapter_test

import (
	"errors"
	"io"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/envelope/sse"
	"github.com/qifeng-gateway/qifeng/internal/partner/evidence"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/proxy/adapter"
)

// A witness is a partner that keeps evidence.
type witness struct {
	*partner
	dir string
}

func startWitness(t *testing.T, upstream http.HandlerFunc, changes ...func(*adapter.Config)) witness {
	dir := t.TempDir()
	p := start(t, upstream, testbed.Options{}, append(changes, func(c *adapter.Config) { c.Evidence = &adapter.Evidence{Dir: dir} })...)
	t.Cleanup(func() { _ = p.Close() })
	return witness{p, dir}
}

func (w witness) results() (results []*evidence.Result) {
	c := evidence.Checker{Content: io.Discard, Report: func(r *evidence.Result) { results = append(results, r) }}
	c.Verifier.Keys = envelope.NewKeyring(w.gateway.Partner.BankKeys...)
	for _, path := range testkit.Must(evidence.Files(w.dir)) {
		_ = c.Read(strings.NewReader(string(testkit.Must(os.ReadFile(path))))) // it is unfinished
	}
	c.Finish()
	return results
}

func TestEvidenceOfAResumedStream(t *testing.T) {
	var tries atomic.Int64
	// The first is too large to share a seal.
	events := "data: " + story[0] + strings.Repeat(" ", 1<<20) + "\n\ndata: " + strings.Join(story[1:], "\n\ndata: ") + "\n\n"
	w := startWitness(t, answering("text/event-stream", events), meddling(func(r *http.Response, body string) string {
		switch tries.Add(1) {
		case 1:
			return body[:strings.Index(body, `"task_event_seq":2`)]
		case 2:
			r.StatusCode, r.Header = 502, nil
		}
		return body
	}))
	_, _, _ = w.fetch("POST", send, message)

	got := w.results()
	if len(got) != 3 {
		t.Fatalf("%d exchanges", len(got))
	}
	for i, want := range []struct {
		err         error
		first, last uint64
		outcome     string
	}{{envelope.ErrTruncated, 1, 1, "truncated"}, {envelope.ErrTruncated, 0, 0, "unsealed"}, {nil, 2, 4, "complete"}} {
		r := got[i]
		if !errors.Is(r.Err, want.err) || r.First != want.first || r.Last != want.last || r.Request.Outcome != want.outcome ||
			i > 0 && r.Request.Follows != got[i-1].Request.Digest.String() {
			t.Errorf("try %d: got %+v, %+v", i+1, r, r.Request)
		}
	}
}

func TestEvidenceOfFailuresHoldsOnlyWhatWasSealed(t *testing.T) {
	w := startWitness(t, func(rw http.ResponseWriter, r *http.Request) {
		contentType, body, _ := strings.Cut(r.URL.RawQuery, "&")
		answering(contentType, strings.ReplaceAll(body, "|", "\n"))(rw, r)
	}, replacing("genuine", "FORGED!"))
	for i, c := range []struct {
		query, outcome string
		err            error
	}{
		{"text/plain&genuine", "broken_chain", envelope.ErrTruncated},
		{"text/event-stream&data:genuine||", "broken_chain", envelope.ErrTruncated},
		{"text/plain&sound", "complete", nil},
	} {
		_, _, _ = w.fetch("GET", "/http/x?"+c.query, "")
		if r := w.results()[i]; !errors.Is(r.Err, c.err) || r.Events != 0 || r.Request.Outcome != c.outcome {
			t.Errorf("%s: got %+v, %+v", c.query, r, r.Request)
		}
	}
	w.gateway.Stop()
	_, _, _ = w.fetch("GET", "/http/x", "")
	if got := w.results()[3].Request.Outcome; got != "gateway_unreachable" {
		t.Errorf("got %s", got)
	}
}

func TestEvidenceOfAStreamThatTheAgentLeaves(t *testing.T) {
	puppet := make(testbed.Puppet)
	w := startWitness(t, puppet.ServeHTTP)
	go func() { (<-puppet).Send("one") }()
	response := testkit.Must(w.RoundTrip(testkit.Must(http.NewRequest("GET", "/http/x", nil))))
	testkit.Must(sse.NewReader(response.Body, 100).Next())
	_ = response.Body.Close()
	testkit.Eventually(t, "the end is noted", func() bool { return w.results()[0].Request.Outcome == "abandoned" })
	if r := w.results()[0]; r.Events != 1 || !errors.Is(r.Err, envelope.ErrTruncated) {
		t.Errorf("got %+v", r)
	}
}

func TestWithoutEvidenceNothingIsSentOrReleased(t *testing.T) {
	puppet := make(testbed.Puppet)
	w := startWitness(t, puppet.ServeHTTP)
	loseFolder := func() {
		if err := os.RemoveAll(w.dir); err != nil {
			t.Error(err)
		}
	}
	refused := func(target, body, says string) {
		t.Helper()
		if _, got, _ := w.fetch("POST", target, body); !strings.Contains(got, says) || strings.Contains(got, "unkept") || strings.Contains(got, w.dir) {
			t.Errorf("got %s", got)
		}
	}
	go func() {
		visit := <-puppet
		loseFolder()
		visit.Answer(200, `"unkept"`)
	}()
	refused("/http/x", "", "the bank may have acted")
	refused("/http/x", "", "did not send the request")
	if w.log.Await(t, "ALERT: evidence cannot be kept"); w.gateway.Forwarded.Load() != 1 {
		t.Errorf("%d requests were forwarded", w.gateway.Forwarded.Load())
	}

	_ = os.Mkdir(w.dir, 0o700)
	visits := make(chan *testbed.Visit, 1)
	go func() { visits <- (<-puppet).Send(story[0]) }()
	response := testkit.Must(http.Post(w.url+send+"?A2A-Version=1.0", "application/json", strings.NewReader(message)))
	defer func() { _ = response.Body.Close() }()
	events := sse.NewReader(response.Body, 1<<20)
	testkit.Must(events.Next())
	loseFolder()
	(<-visits).Send(testbed.Chunk("t", "unkept"))
	if event := testkit.Must(events.Next()); !strings.Contains(string(event.Data), "EVIDENCE_UNAVAILABLE") {
		t.Errorf("got %s", event.Data)
	}
}
