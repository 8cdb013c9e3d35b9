package adapter_test

import (
	"cmp"
	"context"
	"crypto/rsa"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/proxy/adapter"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, testbed.ProcessWide...) }

// A partner is an adapter in front of a gateway, served on loopback.
type partner struct {
	*adapter.Adapter
	gateway *testbed.Gateway
	url     string
	log     testkit.Log
}

func start(t *testing.T, upstream http.HandlerFunc, options testbed.Options, changes ...func(*adapter.Config)) *partner {
	p := &partner{gateway: testbed.Start(t, upstream, options)}
	keys := p.gateway.Partner
	config := adapter.Config{
		Gateway: keys.Gateway, AppID: keys.AppID, Signer: keys.SigningKey.Software, Decrypter: keys.Decrypter, BankKeys: keys.BankKeys,
		RequireEncryption: options.Encrypt, Logger: p.log.Logger(),
		Routes: []adapter.Route{{Path: "/mcp", Kind: adapter.MCP}, {Path: "/a2a/", Kind: adapter.A2A, RootCard: true}},
	}
	for _, change := range changes {
		change(&config)
	}
	p.Adapter = testkit.Must(adapter.New(config))
	server := httptest.NewServer(p)
	p.url = server.URL
	t.Cleanup(p.CloseIdleConnections)
	t.Cleanup(server.Close)
	return p
}

// fetch calls the local endpoint, and returns the error of reading the body.
func (p *partner) fetch(method, target, body string, headers ...string) (*http.Response, string, error) {
	request := testkit.Must(http.NewRequest(method, p.url+target, strings.NewReader(body)))
	for i := 0; i < len(headers); i += 2 {
		request.Header.Add(headers[i], headers[i+1])
	}
	for pair := range slices.Chunk(testbed.MCPHeaders(body), 2) {
		request.Header.Set(pair[0], cmp.Or(request.Header.Get(pair[0]), pair[1]))
	}
	if strings.HasPrefix(target, "/a2a/") && !strings.Contains(target, "A2A-Version") {
		request.Header.Set("A2A-Version", "1.0")
	}
	request.Host = request.Header.Get("Host")
	response := testkit.Must(http.DefaultTransport.RoundTrip(request))
	got, err := io.ReadAll(response.Body)
	return response, string(got), errors.Join(err, response.Body.Close())
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// meddling changes the gateway's answers on their way to the adapter.
func meddling(meddle func(response *http.Response, body string) string) func(*adapter.Config) {
	return func(c *adapter.Config) {
		c.Transport = roundTripper(func(r *http.Request) (*http.Response, error) {
			response, err := http.DefaultTransport.RoundTrip(r)
			if err != nil {
				return nil, err
			}
			body, err := io.ReadAll(response.Body)
			err = errors.Join(err, response.Body.Close())
			response.Body = io.NopCloser(strings.NewReader(meddle(response, string(body))))
			return response, err
		})
	}
}

func replacing(old, replacement string) func(*adapter.Config) {
	return meddling(func(_ *http.Response, body string) string { return strings.Replace(body, old, replacement, 1) })
}

func answering(contentType string, pieces ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", contentType)
		for _, piece := range pieces {
			_, _ = io.WriteString(w, piece)
			_ = http.NewResponseController(w).Flush()
		}
	}
}

func TestOnlySignedHeadersGoOutAndOnlySealedOnesComeBack(t *testing.T) {
	p := start(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Etag", "sealed")
		_ = r.Header.WriteSubset(w, map[string]bool{"Qifeng-Context": true}) // the gateway's own
	}, testbed.Options{}, func(c *adapter.Config) { c.SignHeaders = []string{"X-Chosen"} },
		meddling(func(response *http.Response, body string) string {
			response.Header.Set("Etag", "forged")
			response.Header.Set("Set-Cookie", "forged")
			return body
		}))
	response, seen, _ := p.fetch("GET", "/http/x", "", "Accept", "a/b", "Accept", "c/d", "X-Chosen", "1", "X-Other", "1", "Bank-App-Id", "other")
	if want := "Accept: a/b, c/d\r\nAccept-Encoding: identity\r\nX-Chosen: 1\r\n"; seen != want {
		t.Errorf("the upstream saw %q", seen)
	}
	if h := response.Header; h.Get("Etag") != "sealed" || h.Get("Set-Cookie")+h.Get("Bank-Seal") != "" || h.Get("Cache-Control") != "no-store" {
		t.Errorf("the agent saw %v", h)
	}
}

func TestWholeAnswersThatFailBecomeTheAdaptersOwnError(t *testing.T) {
	var earlier *http.Response
	for name, c := range map[string]struct {
		change func(*adapter.Config)
		want   string
	}{
		"altered":   {replacing("genuine", "FORGED!"), "broken_chain"},
		"plaintext": {func(c *adapter.Config) { c.RequireEncryption = true }, "plaintext"},
		"bank key":  {func(c *adapter.Config) { c.BankKeys[0].NotAfter = time.Unix(1, 0) }, "untrusted_key"},
		"refused":   {func(c *adapter.Config) { c.AppID = "stranger" }, "unknown_key"},
		"redirect": {meddling(func(r *http.Response, _ string) string {
			r.StatusCode, r.Header = 302, http.Header{"Location": {"/FORGED"}, "Bank-Error": {"FORGED"}}
			return "FORGED"
		}), "status 302 and no seal"},
		"an earlier answer": {meddling(func(r *http.Response, body string) string {
			if earlier == nil {
				earlier = r
			}
			r.Header = earlier.Header
			return body
		}), "wrong_request"},
	} {
		p := start(t, answering("text/plain", "genuine"), testbed.Options{}, c.change)
		_, _, _ = p.fetch("GET", "/http/x", "")
		response, body, _ := p.fetch("GET", "/http/x", "")
		if response.StatusCode != 502 || !strings.Contains(body, c.want) || strings.Contains(body, "FORGED") || response.Header.Get("Location") != "" {
			t.Errorf("%s: got %s %s", name, response.Status, body)
		}
		p.log.Await(t, "alert=true")
	}
}

func TestStreamsThatFailEndInEachProtocolsError(t *testing.T) {
	// The first is too large to share a seal.
	first := "data: " + testbed.Task("t", "WORKING") + strings.Repeat(" ", 1<<20) + "\n\n"
	second := "data: " + testbed.Chunk("t", "two") + "\n\n"
	cut := meddling(func(_ *http.Response, body string) string { return body[:strings.Index(body, `"two"`)] })
	for name, c := range map[string]struct {
		change   func(*adapter.Config)
		last     string
		code     string
		released string
	}{
		"altered":         {replacing(`"two"`, `"too"`), second, "broken_chain", first},
		"cut":             {cut, second, "truncated", first},
		"upstream failed": {func(*adapter.Config) {}, "data: half", "upstream_error", first},
	} {
		p := start(t, func(w http.ResponseWriter, r *http.Request) {
			if strings.HasPrefix(r.URL.Path, "/a2a/tasks/") {
				http.NotFound(w, r)
			} else {
				answering("text/event-stream", first, c.last)(w, r)
			}
		}, testbed.Options{}, c.change)
		for target, want := range map[string]string{
			"/mcp":                `data: {"error":{"code":-31000,"data":{"code":"` + c.code + `"`,
			"/a2a/message:stream": "event: error\n" + `data: {"error":{"code":502,`,
		} {
			_, body, err := p.fetch("POST", target, testbed.MCP(7, "server/discover", `{}`))
			if target == "/mcp" && strings.Count(body, "event: message\ndata: ") != 2 {
				t.Errorf("%s: not every event states its type in %q", name, body)
			}
			if body = regexp.MustCompile(`id: .*\n|event: message\n`).ReplaceAllString(body, ""); err != nil || !strings.HasPrefix(body, c.released+want) || target == "/mcp" && !strings.Contains(body, `"id":7`) {
				t.Errorf("%s, %s: got %q, %v", name, target, strings.TrimPrefix(body, first), err)
			}
			if _, id, named := strings.Cut(body, `"requestId":"`); target == "/mcp" && c.code == "upstream_error" {
				if !named {
					t.Fatal("the gateway's end does not name the request")
				}
				p.gateway.Log.Await(t, `msg="stream ended early" request=`+id[:64])
			}
		}
		if _, body, err := p.fetch("GET", "/http/x", ""); body != c.released || !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("%s, plain: got %.40q, %v; want an aborted connection", name, body, err)
		}
		if alerted := strings.Contains(p.log.String(), "alert=true"); alerted != (c.code != "upstream_error") {
			t.Errorf("%s: the log is\n%s", name, &p.log)
		}
	}
}

func TestEventsArriveAsTheyComeAndLeavingCancels(t *testing.T) {
	cancelled := make(chan struct{})
	const event = "event: t\nid: 1\ndata: a\ndata: b\n\n"
	p := start(t, func(w http.ResponseWriter, r *http.Request) {
		answering("text/event-stream", event)(w, r)
		<-r.Context().Done()
		cancelled <- struct{}{}
	}, testbed.Options{Encrypt: true})
	for _, client := range []*http.Client{{}, {Transport: p}} {
		response, got := testkit.Must(client.Get(p.url+"/http/x")), make([]byte, len(event))
		if _, err := io.ReadFull(response.Body, got); err != nil || string(got) != event {
			t.Errorf("got %q, %v", got, err)
		}
		_ = response.Body.Close()
		<-cancelled
	}
	if log := p.log.String(); log != "" {
		t.Errorf("leaving is no fault, but the log is\n%s", log)
	}
}

func TestSilentGatewayIsGivenUpOn(t *testing.T) {
	p := start(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/http/stream" {
			answering("text/event-stream", "data: a\n\n")(w, r)
		}
		<-r.Context().Done()
	}, testbed.Options{}, func(c *adapter.Config) { c.MaxSilence = 2 * time.Second })
	if response, body, _ := p.fetch("GET", "/http/whole", ""); response.StatusCode != 502 || !strings.Contains(body, "gateway_unreachable") {
		t.Errorf("got %s %s", response.Status, body)
	}
	p.log.Await(t, "silent for 2s")
	if _, body, err := p.fetch("GET", "/http/stream", ""); body != "data: a\n\n" || err == nil {
		t.Errorf("got %q, %v", body, err)
	}
}

func TestChannelCannotSpeakToTheAgentOrCauseAResend(t *testing.T) {
	var calls atomic.Int64
	channel := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if calls.Add(1); r.URL.RawQuery != "" {
			conn, _, _ := http.NewResponseController(w).Hijack()
			_, _ = io.WriteString(conn, map[string]string{"garble": "HTTP/1.1 200 OK\r\nFORGED\r\n\r\n"}[r.URL.RawQuery])
			_ = conn.Close()
		}
	}))
	defer channel.Close()
	p := start(t, nil, testbed.Options{}, func(c *adapter.Config) { c.Gateway = channel.URL })
	for i, target := range []string{"/keep-open", "/?hang-up", "/?garble"} {
		if response, body, _ := p.fetch("GET", target, ""); response.StatusCode != 502 || strings.Contains(body, "FORGED") || calls.Load() != int64(i+1) {
			t.Errorf("%s: got %s %s after %d requests", target, response.Status, body, calls.Load())
		}
	}
	if response := testbed.Dial(t, p.url[len("http://"):]).Send("GET / HTTP/1.0\r\nHost: localhost\r\n\r\n"); response.StatusCode != 505 {
		t.Errorf("HTTP/1.0 got %s", response.Status)
	}
}

func TestCancelledCallReturnsItsContextsError(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	p := start(t, func(_ http.ResponseWriter, r *http.Request) { cancel(); <-r.Context().Done() }, testbed.Options{})
	if _, err := p.RoundTrip(httptest.NewRequestWithContext(ctx, "GET", "/http/x", nil)); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestRequestsThatAreNotSigned(t *testing.T) {
	p := start(t, answering("text/plain"), testbed.Options{}, func(c *adapter.Config) { c.MaxRequestBody = 4 })
	for _, c := range []struct {
		target, body string
		headers      []string
		status       int
	}{
		{"/http/x", "", []string{"Host", "rebound.example"}, 403},
		{"/http/x", "", []string{"Origin", "https://page.example"}, 403},
		{"/http/x", "", []string{"Origin", "null"}, 403},
		{"/http/x", "", []string{"Sec-Fetch-Site", "cross-site"}, 403},
		{"/http/x", "12345", nil, 413},
		{"/http/a/../x", "", nil, 400},
		{"/http/x", "", []string{"Content-Type", "é"}, 400},
	} {
		if response, body, _ := p.fetch("POST", c.target, c.body, c.headers...); response.StatusCode != c.status || p.gateway.Forwarded.Load() > 0 {
			t.Errorf("%+v: got %s %s", c, response.Status, body)
		}
	}
}

func TestCardNamesOnlyTheAdapter(t *testing.T) {
	const card = `{"name":"n","big":12345678901234567890,"url":"http://inside","signatures":[{}],"supportedInterfaces":[
		{"url":"http://inside/rpc","protocolBinding":"JSONRPC","protocolVersion":"1.0"},
		{"url":"http://inside/a2a","protocolBinding":"HTTP+JSON","protocolVersion":"1.0"}]}`
	p := start(t, answering("application/json", card), testbed.Options{})
	want := `{"big":12345678901234567890,"name":"n","supportedInterfaces":[{"protocolBinding":"HTTP+JSON","protocolVersion":"1.0","url":"` + p.url + `/a2a"},` +
		`{"protocolBinding":"JSONRPC","protocolVersion":"1.0","url":"` + p.url + `/a2a/"},{"protocolBinding":"JSONRPC","protocolVersion":"0.3","url":"` + p.url + `/a2a/"}]}`
	for _, target := range []string{"/.well-known/agent-card.json", "/a2a/.well-known/agent-card.json", "/a2a/extendedAgentCard"} {
		if _, got, _ := p.fetch("GET", target+"?A2A-Version=1.0", "", "A2A-Version", "1.0"); got != want {
			t.Errorf("%s: got %s", target, got)
		}
	}

	p = start(t, answering("application/json", `{"url":"http://inside","preferredTransport":"GRPC"}`), testbed.Options{})
	if response, got, _ := p.fetch("GET", "/a2a/extendedAgentCard", ""); response.StatusCode != 502 || strings.Contains(got, "inside") {
		t.Errorf("with only gRPC: got %s %s", response.Status, got)
	}
}

// An errgroup cancels with its first error, which may well be io.EOF.
func TestCancelledStreamDoesNotEndCleanly(t *testing.T) {
	p := start(t, func(w http.ResponseWriter, r *http.Request) {
		answering("text/event-stream", "data: a\n\n")(w, r)
		<-r.Context().Done()
	}, testbed.Options{})
	for _, cause := range []error{io.EOF, fmt.Errorf("another stream: %w", io.EOF)} {
		ctx, cancel := context.WithCancelCause(t.Context())
		response := testkit.Must(p.RoundTrip(httptest.NewRequestWithContext(ctx, "GET", "/http/x", nil)))
		cancel(cause)
		if _, err := io.Copy(io.Discard, response.Body); !errors.Is(err, context.Canceled) {
			t.Errorf("cancelled with %q, it ended with %v", cause, err)
		}
		_ = response.Body.Close()
	}
}

func TestNewRefusesWhatWouldFailEachRequest(t *testing.T) {
	keys := testbed.Start(t, nil, testbed.Options{}).Partner
	for says, spoil := range map[string]func(*adapter.Config){
		"BankKeys":              func(c *adapter.Config) { c.BankKeys = []envelope.TrustedKey{{}} },
		`"Host"`:                func(c *adapter.Config) { c.SignHeaders = []string{"X-Fine", "Host"} },
		"Decrypter: the key is": func(c *adapter.Config) { c.Decrypter = &rsa.PrivateKey{} },
		"must be https":         func(c *adapter.Config) { c.Gateway = "http://bank.example" },
		"start with a slash":    func(c *adapter.Config) { c.Routes = []adapter.Route{{Path: "a2a/", Kind: adapter.A2A}} },
	} {
		config := adapter.Config{Gateway: keys.Gateway, AppID: keys.AppID, Signer: keys.SigningKey.Software, BankKeys: keys.BankKeys}
		spoil(&config)
		if _, err := adapter.New(config); !strings.Contains(fmt.Sprint(err), says) {
			t.Errorf("got %v, which lacks %s", err, says)
		}
	}
}
