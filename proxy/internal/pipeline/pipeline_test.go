package pipeline_test

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/dev/devsetup"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/upstreamctx"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

func TestUpstreamGetsWhatWasSignedAndNoMore(t *testing.T) {
	seen := make(chan *http.Request, 1)
	g := start(t, func(w http.ResponseWriter, r *http.Request) { seen <- r; echo(w, r) }, testbed.Options{})
	const target, amount = "/http/a%20b/%7e+?x=%2f&&y=../", `{"amount": 1234567890123456789.10}`
	r := g.sign("POST", target, amount, "Content-Type", "application/json", "X-Signed", "",
		"DPoP", "p", "X-User-Id", "boss", "Remote-User", "boss", "X-Forwarded-For", "127.0.0.9", "X_Real_IP", "127.0.0.9", "X-HTTP-Method-Override", "DELETE")
	_, body := g.verify(r, g.dial().Send(r.Wire("X-Unsigned: 1", "Bank-Principal: boss", "User-Agent: x", "traceparent: 00-1-2-01")))

	got, want := <-seen, http.Header{
		"Content-Type": {"application/json"}, "X-Signed": {""}, "Traceparent": {"00-1-2-01"},
		"Accept-Encoding": {"identity"}, "Content-Length": {fmt.Sprint(len(amount))},
	}
	got.Header.Del(upstreamctx.Header) // the gateway's own
	if got.RequestURI != target || body != amount || "http://"+got.Host != g.Upstream.URL || !reflect.DeepEqual(got.Header, want) {
		t.Errorf("the upstream got %s %s %v %s", got.Host, got.RequestURI, got.Header, body)
	}
}

func TestRouteForwardsOnlyTheHeadersThatItLists(t *testing.T) {
	g := start(t, func(w http.ResponseWriter, r *http.Request) { _ = r.Header.Write(w) }, testbed.Options{Files: func(f testbed.Folder) {
		f.Edit("gateway.yaml", "kind: http", "kind: http\n    request_headers: [X-Order]")
	}})
	_, got := g.call("GET", "/http/", "", "X-Order", "1", "Accept", "text/csv", "X-Acting-As", "boss")
	if !strings.Contains(got, "X-Order: 1") || !strings.Contains(got, "Accept: text/csv") || strings.Contains(got, "boss") {
		t.Errorf("the upstream got %s", got)
	}
}

func TestOnlyListedOperationsPass(t *testing.T) {
	g := start(t, func(w http.ResponseWriter, r *http.Request) { _, _ = fmt.Fprintf(w, `"%s %s"`, r.Method, r.RequestURI) },
		testbed.Options{Config: func(c *config.Gateway) {
			moved := &url.URL{Scheme: "http", Host: c.Routes[0].Upstream.Host, Path: "/v2/"}
			c.Routes = append(c.Routes, &call.Route{Path: "/http/old/", Protocol: call.Plain{Methods: []string{"PUT"}}, Upstream: moved, Concurrency: 1})
		}})
	rpc := func(members string) string { return `{"jsonrpc":"2.0","id":12345678901234567890,` + members + `}` }
	for _, c := range []struct {
		request, body string
		status        int
		answer        string
	}{
		{"POST /mcp", testbed.MCP(1, "tools/call", `{"name":"x"}`), 200, "POST /mcp"},
		{"POST /a2a/message:send", `{"message":{},"configuration":{"taskPushNotificationConfig":null}}`, 200, "POST /a2a/message:send"},
		{"PUT /http/old/x?q", "", 200, "PUT /v2/x?q"},

		{"GET /", "", 404, "no_route"},
		{"POST /mcp/x", "", 404, "no_route"},
		{"GET /httpx", "", 404, "no_route"},
		{"GET /http/%6fld/x", "", 404, "no_route"},
		{"GET /http/old/x", "", 405, "method_not_allowed"},
		{"DELETE /http/x", "", 405, "method_not_allowed"},
		{"HEAD /http/x", "", 405, ""},
		{"GET /mcp", "", 405, `"id":null`},
		{"POST /mcp", rpc(`"method":"ping"`) + "{}", 400, "-32700"},
		{"POST /mcp", "[" + rpc(`"method":"ping"`) + "]", 400, "-32600"},
		{"POST /mcp", rpc(`"method":"ping","Method":"tools/call"`), 400, "-32600"},
		{"POST /mcp", rpc(`"method":"tools/call","params":{"name":"a","name":"b"}`), 400, "-32600"},
		{"POST /mcp", rpc(`"method":"tools/call","params":{"name":["a"]}`), 400, "-32602"},
		{"POST /mcp", testbed.MCP(uint64(12345678901234567890), "admin/reset", "{}"), 404, `"id":12345678901234567890`},
		{"DELETE /a2a/tasks/t-1", "", 404, "NOT_FOUND"},
		{"GET /a2a/tasks/t-1:cancel", "", 404, "NOT_FOUND"},
		{"GET /a2a/tasks/t-1/x", "", 404, "NOT_FOUND"},
		{"POST /a2a/v1/message:send", "{}", 404, "NOT_FOUND"},
		{"POST /a2a/message:send", `{"message":{"task_id":"t"}}`, 400, "INVALID_ARGUMENT"},
		{"POST /a2a/tasks/t-1/pushNotificationConfigs", "{}", 400, "PUSH_NOTIFICATION_NOT_SUPPORTED"},
		{"POST /a2a/message:stream", `{"configuration":{"taskPushNotificationConfig":{}}}`, 400, "PUSH_NOTIFICATION_NOT_SUPPORTED"},
	} {
		method, target, _ := strings.Cut(c.request, " ")
		before := g.Forwarded.Load()
		head, body := g.call(method, target, c.body)
		if forwarded := g.Forwarded.Load() > before; head.Status != c.status || !strings.Contains(body, c.answer) || forwarded != (c.status == 200) {
			t.Errorf("%s %s: got %d %s, forwarded: %v", c.request, c.body, head.Status, body, forwarded)
		}
	}
}

func TestBodyMustBeDeclaredAsWhatWeRead(t *testing.T) {
	g := start(t, echo, testbed.Options{})
	for header, status := range map[string]int{
		"Content-Type: application/a2a+json; charset=UTF-8": 200,
		"Content-Type: application/json; charset=utf-7":     415,
		"Content-Type: application/x-www-form-urlencoded":   415,
		"Content-Encoding: br":                              415,
	} {
		name, value, _ := strings.Cut(header, ": ")
		for _, target := range []string{"/mcp", "/a2a/message:send"} {
			if head, body := g.call("POST", target, testbed.MCP(1, "tools/list", "{}"), name, value); head.Status != status {
				t.Errorf("%s, %s: got %d %s", target, header, head.Status, body)
			}
		}
	}
}

func TestHeadCarriesOnlyAllowedHeaders(t *testing.T) {
	g := start(t, raw("HTTP/1.1 103 Early Hints\r\nEtag: early\r\n\r\n"+
		"HTTP/1.1 302 Found\r\nLocation: /x\r\nSet-Cookie: a=b\r\nEtag: a\r\nEtag: b\r\nRetry-After: 华\r\nContent-Length: 0\r\n\r\n", false), testbed.Options{})
	if head, _ := g.call("GET", "/http/x", ""); head.Status != 302 || !maps.Equal(head.Headers, map[string]string{"etag": "a, b", "cache-control": "no-store"}) {
		t.Errorf("got %+v", head)
	}
}

var compressors = map[string]func(io.Writer) io.WriteCloser{
	"gzip":    func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) },
	"deflate": func(w io.Writer) io.WriteCloser { return zlib.NewWriter(w) },
	"zstd":    func(w io.Writer) io.WriteCloser { return testkit.Must(zstd.NewWriter(w)) },
}

func compressed(coding, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", coding)
		compressor := compressors[coding](w)
		_, _ = io.WriteString(compressor, body)
		_ = compressor.Close()
	}
}

func TestUpstreamAnswers(t *testing.T) {
	const ok, limit = "HTTP/1.1 200 OK\r\n", 1000
	for name, c := range map[string]struct {
		upstream http.HandlerFunc
		status   int
		answer   string
	}{
		"gzip":           {compressed("gzip", `{"a":1}`), 200, `{"a":1}`},
		"deflate":        {compressed("deflate", `{"a":1}`), 200, `{"a":1}`},
		"zstd":           {compressed("zstd", `{"a":1}`), 200, `{"a":1}`},
		"until close":    {raw(ok+"\r\n[1]", false), 200, "[1]"},
		"cut at close":   {raw(ok+"\r\nSECRET", false), 502, "upstream_error"},
		"no content":     {raw("HTTP/1.1 204 No Content\r\n\r\n", true), 204, ""},
		"SSE error":      {raw("HTTP/1.1 500 No\r\nContent-Type: text/event-stream\r\nContent-Length: 9\r\n\r\ndata: x\n\n", false), 500, "data: x"},
		"at the limit":   {raw(ok+"Content-Length: 1000\r\n\r\n"+strings.Repeat("x", limit), false), 200, strings.Repeat("x", limit)},
		"over the limit": {raw(ok+"\r\n"+strings.Repeat("x", limit+1), true), 502, "upstream_too_large"},
		"declared over":  {raw(ok+"Content-Length: 1001\r\n\r\n", true), 502, "upstream_too_large"},
		"gzip bomb":      {compressed("gzip", strings.Repeat("x", 100*limit)), 502, "upstream_too_large"},
		"long head":      {raw(ok+"Etag: "+strings.Repeat("x", 2000)+"\r\nContent-Length: 0\r\n\r\n", false), 502, "upstream_too_large"},
		"long SSE head":  {raw(ok+"Content-Type: text/event-stream\r\nEtag: "+strings.Repeat("x", 2000)+"\r\n\r\n", true), 502, "upstream_too_large"},
		"unknown coding": {raw(ok+"Content-Encoding: br\r\n\r\nx", false), 502, "upstream_error"},
		"hangs up":       {raw("", false), 502, "upstream_error"},
		"not HTTP":       {raw("SECRET\r\n\r\n", true), 502, "upstream_error"},
		"cut body":       {raw(ok+"Content-Length: 9\r\n\r\nSECRET", false), 502, "upstream_error"},
		"cut zstd":       {raw(ok+"Content-Encoding: zstd\r\nContent-Length: 900\r\n\r\n"+string(testkit.Must(zstd.NewWriter(nil)).EncodeAll([]byte("x"), nil)), false), 502, "upstream_error"},
		"cut chunks":     {raw(ok+"Transfer-Encoding: chunked\r\n\r\n1\r\nx\r\n", false), 502, "upstream_error"},
		"silent":         {raw("", true), 504, "upstream_timeout"},
		"slow header":    {raw(ok+"Eta", true), 504, "upstream_timeout"},
		"slow body":      {raw(ok+"Content-Length: 9\r\n\r\nx", true), 504, "upstream_timeout"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := start(t, c.upstream, limits(func(l *config.Limits) {
				l.ResponseBody, l.UpstreamTimeout.Duration = limit, 20*time.Second
				if c.status == http.StatusGatewayTimeout {
					l.UpstreamTimeout.Duration = 3 * time.Second
				}
			}))
			head, body := g.call("GET", "/http/x", "")
			if head.Status != c.status || !strings.Contains(body, c.answer) || strings.Contains(g.Log.String(), "SECRET") {
				t.Errorf("got %d %s, and logged %s", head.Status, body, &g.Log)
			}
			if calls := g.Forwarded.Load(); calls != 1 {
				t.Errorf("the upstream was called %d times", calls)
			}
		})
	}
}

func TestDownUpstreamGivesTheProtocolsSealedError(t *testing.T) {
	g := start(t, echo, testbed.Options{Encrypt: true})
	g.Upstream.Close()
	head, body := g.call("POST", "/mcp", testbed.MCP("a", "tools/list", `{}`))
	if head.Status != 502 || head.Encrypted() || !strings.Contains(body, `"id":"a"`) || strings.Contains(body, "127.0.0.1") {
		t.Errorf("got %+v %s", head, body)
	}
}

func TestEncryptedRoute(t *testing.T) {
	g := start(t, echo, testbed.Options{Encrypt: true})
	r := g.sign("POST", "/http/x", "a secret")
	response := g.dial().Send(r.Wire())
	var wire bytes.Buffer
	response.Body = io.NopCloser(io.TeeReader(response.Body, &wire))
	if _, body := g.verify(r, response); body != "a secret" || strings.Contains(wire.String(), "secret") || response.Header.Get("Content-Type") != "application/octet-stream" {
		t.Errorf("got %q from %q of %v", body, &wire, response.Header)
	}

	g = start(t, echo, testbed.Options{Encrypt: true, Config: func(c *config.Gateway) {
		c.Apps[devsetup.AppID].EncryptionKeys[0].NotAfter = time.Now().Add(-time.Hour)
	}})
	if head, _ := g.call("POST", "/http/x", "a secret"); head.Status != 403 || g.Forwarded.Load() > 0 {
		t.Errorf("without a valid key: got %d", head.Status)
	}
}

func TestUpstreamConnectionsAreReusedOnlyWhenClean(t *testing.T) {
	from := make(chan string, 1)
	g := start(t, func(w http.ResponseWriter, r *http.Request) {
		from <- r.RemoteAddr
		_, _ = io.WriteString(w, strings.Repeat("x", len(r.URL.RawQuery)*3000))
	}, limits(func(l *config.Limits) { l.ResponseBody = 5000 }))
	connection := func(query string, status int) string {
		t.Helper()
		if head, _ := g.call("GET", "/http/?"+query, ""); head.Status != status {
			t.Fatalf("got %d", head.Status)
		}
		return <-from
	}
	first := connection("", 200)
	if connection("1", 200) != first || connection("123", 502) != first {
		t.Error("a clean connection was not reused")
	}
	if connection("", 200) == first {
		t.Error("a half-read connection was reused")
	}
	g.Upstream.CloseClientConnections()
	time.Sleep(200 * time.Millisecond)
	connection("", 200)
}

func TestPipelinedRequestsSurviveTheWatch(t *testing.T) {
	second := make(chan struct{})
	g := start(t, func(w http.ResponseWriter, r *http.Request) { <-second; echo(w, r) }, testbed.Options{})
	a, b, conn := g.sign("POST", "/http/x", "a"), g.sign("POST", "/http/x", strings.Repeat("b", 9000)), g.dial()
	testkit.Must(io.WriteString(conn, a.Wire()))
	testkit.Eventually(t, "the first is forwarded", func() bool { return g.Forwarded.Load() == 1 })
	testkit.Must(io.WriteString(conn, b.Wire()))
	time.Sleep(50 * time.Millisecond)
	close(second)
	for _, r := range []*testbed.Request{a, b} {
		if _, body := g.verify(r, conn.Send("")); body != r.Body {
			t.Errorf("got %.20q", body)
		}
	}
}
