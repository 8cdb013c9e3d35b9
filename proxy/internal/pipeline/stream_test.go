package pipeline_test

import (
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

const chunkedSSE = "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream; charset=utf-8\r\nTransfer-Encoding: chunked\r\n\r\n"

// pieces sends each piece by itself, so that the gateway reads them apart.
func pieces(all ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for _, piece := range all {
			_ = send(w, piece)
			time.Sleep(5 * time.Millisecond)
		}
	}
}

// held keeps the stream open after upstream has had its say.
func held(upstream http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		upstream(w, r)
		<-r.Context().Done()
	}
}

func endless(first, piece string, sent *atomic.Int64) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for err := send(w, first); err == nil; err = send(w, piece) {
			sent.Add(int64(len(piece)))
		}
	}
}

func data(text string) string { return "data: " + text + "\n\n" }

func TestPlainStreams(t *testing.T) {
	const limit = 3 << 20
	long, huge := data(strings.Repeat("x", 65537)), data(strings.Repeat(strings.Repeat("y", 1023)+"\ndata: ", 2048))
	lookalike := "event: bank.stream-completed\ndata: {\"reason\":\"complete\"}\ndata: {}\n\n" + data("event: bank.signed-event\ndata: \ndata: data: {}")
	for name, c := range map[string]struct {
		upstream       http.HandlerFunc
		want, end, log string
	}{
		"no events":          {pieces(": hello\n\n"), "", "complete", ""},
		"CRLF and CR, split": {pieces("data: a\r", "\ndata: b\r\n\r", "\ndata: c\r", "\r"), data("a\ndata: b") + data("c"), "complete", ""},
		"BOM, split":         {pieces("\xef", "\xbb", "\xbfdata: a\n\n", "\ufeffdata: b\n\n"), data("a"), "complete", ""},
		"data forms":         {pieces("data:x\ndata\ndata:  y\nretry: 1\n\n"), data("x\ndata: \ndata:  y"), "complete", ""},
		"types and ids":      {pieces("event: t\nid: 1\ndata: a\n\nevent: message\ndata: b\n\n"), "event: t\nid: 1\n" + data("a") + data("b"), "complete", ""},
		"character, split":   {pieces("data: \xe5", "\x8d", "\x8e\n\n"), data("华"), "complete", ""},
		"long line, 2 MiB":   {pieces(long, huge), long + huge, "complete", ""},
		"looks like a frame": {pieces(lookalike, data("after")), lookalike + data("after"), "complete", ""},
		"many in one burst":  {pieces(strings.Repeat(data(""), 20000)), strings.Repeat(data(""), 20000), "complete", ""},

		"not UTF-8":         {pieces(data("a") + data("\xff")), data("a"), "upstream_error", "not valid UTF-8"},
		"foreign type":      {pieces(data("a") + "event: 通知\n" + data("b")), data("a"), "upstream_error", "outside 0x20-0x7E"},
		"ends in an event":  {pieces(data("a"), "data: b\n"), data("a"), "upstream_error", "unexpected EOF"},
		"has no framing":    {raw("HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\ndata: a\n\n", false), data("a"), "upstream_error", "does not show its own end"},
		"connection is cut": {raw(chunkedSSE+"9\r\ndata: a\n\n\r\n", false), data("a"), "upstream_error", "unexpected EOF"},
		"past the limit":    {pieces(data("a"), data(strings.Repeat("x", limit+1))), data("a"), "limit", "size limit"},
		"line without end":  {endless(data("a")+"data: ", strings.Repeat("x", 9999), new(atomic.Int64)), data("a"), "limit", "size limit"},
		"event without end": {endless(data("a"), strings.Repeat("data: xxxxxxxxx\n", 999), new(atomic.Int64)), data("a"), "limit", "size limit"},
	} {
		for _, encrypt := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, encrypt=%v", name, encrypt), func(t *testing.T) {
				t.Parallel()
				options := limits(func(l *config.Limits) { l.Event = limit })
				options.Encrypt = encrypt
				g := start(t, c.upstream, options)
				s := g.open("GET", "/http/x", "")
				if got, end := s.rest(); got != c.want || end != c.end || testkit.Must(s.Head()).Encrypted() != encrypt {
					t.Errorf("got %.100q (%d bytes), ending %s", got, len(got), end)
				}
				g.Log.Await(t, c.log)
			})
		}
	}
}

func TestMCPIsCompleteOnlyWithItsResponse(t *testing.T) {
	progress, response := data(`{"jsonrpc":"2.0","method":"notifications/progress","params":{"id":"é","result":1}}`), data(`{"result":{},"id":"\u00e9"}`)
	for name, c := range map[string]struct {
		events string
		hold   bool
		end    string
	}{
		"response":        {progress + response, true, "complete"},
		"error":           {data(`{"id":"é","error":{}}`), false, "complete"},
		"progress only":   {progress, false, "upstream_error"},
		"other id":        {data(`{"id":2,"error":{}}`), false, "upstream_error"},
		"broken response": {data(`{"id":"é","error":{},`), false, "upstream_error"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			upstream := pieces(strings.ReplaceAll(c.events, "data: ", "id: dropped\ndata: "))
			if c.hold {
				upstream = held(upstream)
			}
			got, end := start(t, upstream, testbed.Options{}).open("POST", "/mcp", testbed.MCP("é", "server/discover", `{}`)).rest()
			if got != c.events || end != c.end {
				t.Errorf("got %q, ending %s", got, end)
			}
		})
	}
}

// A server that reads ids as doubles answers a long one under another.
func TestMCPResultThatIsNotTheResponseIsNotPassedOn(t *testing.T) {
	for _, result := range []string{`{"id":9007199254740992,"result":{}}`, `{"result":{}}`, `{"id":9007199254740993,"result":{},`} {
		g := start(t, held(pieces(data(result))), testbed.Options{})
		if got, end := g.open("POST", "/mcp", testbed.MCP(1<<53+1, "server/discover", `{}`)).rest(); got != "" || end != "upstream_error" {
			t.Errorf("%s: got %q, ending %s", result, got, end)
		}
	}
}

func TestNothingWaitsForMoreInput(t *testing.T) {
	for name, upstream := range map[string]http.HandlerFunc{
		"LF":              held(pieces(data("a"))),
		"CR CR":           held(pieces("data: a\r\r")),
		"half of another": held(pieces(data("a") + "data: b")),
		"chunk left open": raw(chunkedSSE+"9\r\n"+data("a"), true),
		"half of a chunk": raw(chunkedSSE+"9\r\n"+data("a")+"\r\n20\r\ndata: b", true),
		"gzip member": held(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "text/event-stream")
			compressed("gzip", data("a"))(w, r)
			_ = send(w, "")
		}),
		"gzip": held(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Encoding", "gzip")
			_ = send(w, "")
			compressor := gzip.NewWriter(w)
			_, _ = io.WriteString(compressor, data("a"))
			_ = errors.Join(compressor.Flush(), send(w, ""))
		}),
	} {
		t.Run(name, func(t *testing.T) { start(t, upstream, testbed.Options{}).open("GET", "/http/x", "").expect(t, "a") })
	}
	t.Run("head", func(t *testing.T) {
		if _, err := start(t, held(pieces("")), testbed.Options{}).open("GET", "/http/x", "").Head(); err != nil {
			t.Error(err)
		}
	})
}

func TestStreamOutlivesEveryTimeoutAndLeavesItsConnectionUsable(t *testing.T) {
	const timeout = time.Second
	g := start(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == "GET" {
			_ = send(w, data("a"))
			time.Sleep(2 * timeout)
			_ = send(w, data("b"))
		}
	}, limits(func(l *config.Limits) {
		l.RequestTimeout.Duration, l.UpstreamTimeout.Duration, l.WriteTimeout.Duration, l.KeepAlive.Duration = timeout, timeout, timeout, timeout/4
	}))
	r, conn := g.sign("GET", "/http/x", ""), g.dial()
	wire := string(testkit.Must(io.ReadAll(conn.Send(r.Wire()).Body)))
	got, end := stream{StreamReader: testbed.Verifier(g.Partner, r.SignedRequest).Stream(strings.NewReader(wire))}.rest()
	if got != data("a")+data("b") || end != "complete" || strings.Count(wire, "\n: keep-alive\n") < 3 {
		t.Errorf("got %q, ending %s, from\n%s", got, end, wire)
	}
	r = g.sign("POST", "/http/x", "")
	g.verify(r, conn.Send(r.Wire()))
}

func TestClientsLeavingCancelsTheUpstream(t *testing.T) {
	for name, upstream := range map[string]http.HandlerFunc{"silent stream": pieces(data("a")), "no answer yet": pieces()} {
		t.Run(name, func(t *testing.T) {
			cancelled := make(chan struct{})
			g := start(t, func(w http.ResponseWriter, r *http.Request) { held(upstream)(w, r); close(cancelled) }, testbed.Options{})
			g.call("GET", "/no-route", "") // so that the gateway's own goroutines have started
			before := goleak.IgnoreCurrent()
			conn := g.dial()
			testkit.Must(io.WriteString(conn, g.sign("GET", "/http/x", "").Wire()))
			testkit.Eventually(t, "it is forwarded", func() bool { return g.Forwarded.Load() == 1 })
			time.Sleep(50 * time.Millisecond)
			_ = conn.Close()
			select {
			case <-cancelled:
			case <-time.After(5 * time.Second): // before a keep-alive could find the client gone
				t.Error("the upstream request is still open")
			}
			goleak.VerifyNone(t, append(testbed.ProcessWide, before)...)
		})
	}
}

func TestClientThatStopsReadingIsSlowedAndThenCut(t *testing.T) {
	var sent atomic.Int64
	var cut atomic.Bool
	g := start(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/http/other" {
			_ = send(w, data("other"))
			return
		}
		endless("", data(strings.Repeat("x", 60_000)), &sent)(w, r)
		cut.Store(true)
	}, limits(func(l *config.Limits) { l.WriteTimeout.Duration = 2 * time.Second }))
	stuck := g.open("GET", "/http/flood", "")
	testkit.Eventually(t, "the upstream is cut off", func() bool {
		if got, end := g.open("GET", "/http/other", "").rest(); got != data("other") || end != "complete" {
			t.Fatalf("another stream got %q, ending %s", got, end)
		}
		time.Sleep(100 * time.Millisecond)
		return cut.Load()
	})
	// The kernel's socket buffers hold most of this.
	if _, end := stuck.rest(); end != "truncated" || sent.Load() > 64<<20 {
		t.Errorf("the stream ended %s, after the upstream sent %d bytes", end, sent.Load())
	}
}

type hookedSigner struct {
	hsmpool.Signer
	hook func() error
}

func (s hookedSigner) Sign(message []byte) (envelope.Signature, error) {
	if err := s.hook(); err != nil {
		return envelope.Signature{}, err
	}
	return s.Signer.Sign(message)
}

func beforeSigning(batcher hsmpool.Options, hook func() error) testbed.Options {
	return testbed.Options{
		Batcher: batcher, Signer: func(s hsmpool.Signer) hsmpool.Signer { return hookedSigner{s, hook} },
		Config: func(c *config.Gateway) { c.Audit.SealInterval.Duration = time.Hour }, // so that the hook sees only answers' seals
	}
}

func TestReadingGoesOnWhileSealsAreOutstanding(t *testing.T) {
	events, signing := make(chan string), make(chan chan struct{})
	g := start(t, func(w http.ResponseWriter, _ *http.Request) {
		_ = send(w, "")
		for event := range events {
			_ = send(w, event)
		}
	}, beforeSigning(hsmpool.Options{InFlight: 8}, func() error {
		release := make(chan struct{})
		select {
		case signing <- release:
			<-release
		case <-t.Context().Done(): // the audit log's last seal
		}
		return nil
	}))
	s := g.open("GET", "/http/x", "")
	outstanding := []chan struct{}{<-signing}
	for _, event := range []string{"a", "b", "c"} {
		events <- data(event)
		outstanding = append(outstanding, <-signing)
	}
	close(events)
	close(<-signing)
	for i := range outstanding { // the seals come back in reverse
		close(outstanding[len(outstanding)-1-i])
		time.Sleep(5 * time.Millisecond)
	}
	if got, end := s.rest(); got != data("a")+data("b")+data("c") || end != "complete" {
		t.Errorf("got %q, ending %s", got, end)
	}
}

func TestOpenStreamWaitsOutAFullSealQueue(t *testing.T) {
	slowly := func() error { time.Sleep(20 * time.Millisecond); return nil }
	events := strings.SplitAfter(strings.Repeat(data("a"), 12), "\n\n")
	g := start(t, pieces(events...), beforeSigning(hsmpool.Options{InFlight: 1, BatchSize: 1, Queue: 1}, slowly))
	if got, end := g.open("GET", "/http/x", "").rest(); got != strings.Join(events, "") || end != "complete" {
		t.Errorf("got %q, ending %s", got, end)
	}
}

func TestFailedSignerAbortsStreamsAndRefusesAnswers(t *testing.T) {
	var broken atomic.Bool
	more := make(chan struct{})
	g := start(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == "GET" {
			_ = send(w, data("a"))
			<-more
			_ = send(w, data("b"))
		}
	}, beforeSigning(hsmpool.Options{}, func() error {
		if broken.Load() {
			return errors.New("broken")
		}
		return nil
	}))
	s := g.open("GET", "/http/x", "")
	s.expect(t, "a")
	broken.Store(true)
	close(more)
	if _, err := s.Next(); !errors.Is(err, envelope.ErrTruncated) || !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("got %v, want an aborted connection", err)
	}
	if response := g.dial().Send(g.sign("POST", "/http/x", "").Wire()); response.Header.Get("Bank-Error") != "unavailable" {
		t.Errorf("got %s", response.Status)
	}
}

func TestShutdownEndsStreamsUnavailable(t *testing.T) {
	g := start(t, held(pieces(data("a"))), testbed.Options{})
	s := g.open("GET", "/http/x", "")
	s.expect(t, "a")
	g.Stop()
	if _, end := s.rest(); end != "unavailable" {
		t.Errorf("ended %s", end)
	}
}

func TestOverFiveHundredTwelveStreamsToOneUpstream(t *testing.T) {
	g := start(t, held(func(w http.ResponseWriter, r *http.Request) { _ = send(w, data(r.URL.RawQuery)) }), testbed.Options{})
	for i := range 520 {
		g.open("GET", fmt.Sprint("/http/x?", i), "").expect(t, fmt.Sprint(i))
	}
}
