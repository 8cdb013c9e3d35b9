package pipeline_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/dev/devsetup"
	"github.com/qifeng-gateway/qifeng/internal/state/audit"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
)

// classed gives the route of a kind a level, and any other keys.
func classed(kind, level string, keys ...string) testbed.Options {
	lines := append([]string{"kind: " + kind, "class: {level: " + level + ", impact: L1}"}, keys...)
	return testbed.Options{Files: func(f testbed.Folder) {
		f.Edit(devsetup.GatewayFile, "kind: "+kind+"\n", strings.Join(lines, "\n    ")+"\n")
	}}
}

func TestAToolOfAccountDataIsMaskedWithoutAnyRule(t *testing.T) {
	c := startCatalogued(t, true)
	c.set(func() { c.result = `{"content":[],"structuredContent":{"cny":"13500000000","card":"` + card + `"}}` })
	c.gives(`200 {"cny":"13500000000","card":"`+maskedCard+`"}`, calling("balance", `{"customer":"c","account":"a","amount":1}`))
	c.gives("200 "+card, calling("rates", `{}`))
	if found := c.Audited(t, audit.Query{Resource: "customer:c"}, 1)[0]; !maps.Equal(found.Guard, map[string]int{"the default for A2": 1}) {
		t.Errorf("the audit log has %+v", found)
	}
}

func TestARouteOfAccountDataIsMaskedUnlessItsConfigSaysOtherwise(t *testing.T) {
	const pdf = "%PDF\x00"
	for guard, want := range map[string][2]string{
		"{}":             {"200 " + maskedCard, "403 "},
		"{binary: pass}": {"200 " + maskedCard, "200 " + pdf},
		"{rules: [{detect: [card, id_number, mobile], action: pass}]}": {"200 " + card, "200 " + pdf},
	} {
		t.Run(guard, func(t *testing.T) {
			a := startAgent(t, classed("http", "A2", "guard: "+guard))
			for i, body := range []string{card, pdf} {
				if got := a.answered("GET /http/x", "", 200, body); !strings.HasPrefix(got, want[i]) {
					t.Errorf("got %q, want %q", got, want[i])
				}
			}
		})
	}
}

func TestHeadersAndAnEventsTypeAndIDAreMasked(t *testing.T) {
	t.Parallel()
	g := start(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Location", "/cards/"+card)
		w.Header().Set("X-Order-Ref", "4111111111111111")
		_ = send(w, "event: sms-13812345678\nid: "+card+"\ndata: it is 138123456\n\n")
		_ = send(w, "id: 2\ndata: 78 ok\n\n")
	}, classed("http", "A2", "response_headers: [location, x-order-ref]"))
	s := g.open("GET", "/http/x", "")
	if got, end := s.rest(); got != "event: sms-138****5678\nid: "+maskedCard+"\ndata: it is 138****56\n\nid: 2\ndata: 78 ok\n\n" || end != "complete" {
		t.Errorf("got %q, ending %s", got, end)
	}
	if head, err := s.Head(); err != nil || head.Headers["location"] != "/cards/"+maskedCard || head.Headers["x-order-ref"] != "4111111111111111" {
		t.Errorf("got %+v, %v", head, err)
	}
}

func TestANumberInAHeaderCanRefuseAStream(t *testing.T) {
	t.Parallel()
	g := start(t, held(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Location", "/cards/"+card)
		_ = send(w, "data: a\n\n")
	}), classed("http", "A2", "response_headers: [location]", "guard: {rules: [{detect: [card], action: block}]}"))
	if head, got := g.call("GET", "/http/x", ""); head.Status != http.StatusForbidden || head.Headers["location"] != "" {
		t.Errorf("got %+v, %s", head, got)
	}
}

func TestAnEventInDoubtLeavesThoughItsUpstreamIsSilent(t *testing.T) {
	t.Parallel()
	seen := make(chan struct{})
	g := start(t, held(func(w http.ResponseWriter, r *http.Request) {
		_ = send(w, "data: it is 138123456\n\n")
		select {
		case <-seen:
			_ = send(w, "data: 78 ok\n\ndata: and 138123\n\n")
		case <-r.Context().Done():
		}
	}), classed("http", "A2"))
	s := g.open("GET", "/http/x", "")
	s.expect(t, "it is 138123456")
	close(seen)
	s.expect(t, "** ok") // and the client leaves while the next waits
}

func TestAResultOfAccountDataIsPrivate(t *testing.T) {
	read := testbed.MCP(1, "resources/read", `{"uri":"bank://a"}`)
	for _, c := range []struct{ level, given, want string }{
		{"A2", `{"cacheScope":"public","contents":[]}`, `{"contents":[],"cacheScope":"private"}`},
		{"A2", `{"contents":[]}`, `{"contents":[],"cacheScope":"private"}`},
		{"A2", `{"cacheScope":"private","contents":[],"cache\u0053cope":"public"}`, `{"contents":[],"cacheScope":"private"}`},
		{"A2", `{"cacheScope":"private", "contents":[]}`, `{"cacheScope":"private", "contents":[]}`},
		{"A1", `{"cacheScope":"public","contents":[]}`, `{"cacheScope":"public","contents":[]}`},
	} {
		const response = `{"jsonrpc":"2.0","id":1,"result":%s}`
		t.Run(c.level+c.given, func(t *testing.T) {
			t.Parallel()
			g := start(t, func(w http.ResponseWriter, r *http.Request) {
				if r.Header.Get("X-Stream") != "" {
					_ = send(w, data(fmt.Sprintf(response, c.given)))
				} else {
					_, _ = fmt.Fprintf(w, response, c.given)
				}
			}, classed("mcp", c.level))
			_, whole := g.call("POST", "/mcp", read, testbed.MCPHeaders(read)...)
			streamed, _ := g.open("POST", "/mcp", read, append(testbed.MCPHeaders(read), "X-Stream", "1")...).rest()
			if want := fmt.Sprintf(response, c.want); whole != want || streamed != data(want) {
				t.Errorf("got %s and %s", whole, streamed)
			}
		})
	}
}

func TestAnAnswerWithoutFramingIsWholeOnlyIfItShowsItsEnd(t *testing.T) {
	t.Parallel()
	var zipped bytes.Buffer
	zipper := gzip.NewWriter(&zipped)
	_, _ = io.WriteString(zipper, "a,b\n")
	_ = zipper.Close()
	const inJSON, inXML, inGzip = "200 OK\r\nContent-Type: application/json", "200 OK\r\nContent-Type: text/xml", "200 OK\r\nContent-Encoding: gzip"
	g := start(t, func(w http.ResponseWriter, r *http.Request) {
		answer, _ := io.ReadAll(r.Body)
		raw(string(answer), false)(w, r)
	}, testbed.Options{})
	for _, c := range []struct {
		head, body string
		status     int
	}{
		{inJSON, `{"a":[1]}` + "\n", 200}, {inJSON, `{"a":[1]`, 502}, {inJSON, `12`, 502}, {inJSON, ``, 502},
		{inXML, `<?xml version="1.0" encoding="GBK"?><a><b/></a>`, 200}, {inXML, `<a><b></b>`, 502},
		{inGzip, zipped.String(), 200}, {inGzip, zipped.String()[:zipped.Len()-4], 502},
		{"200 OK\r\nContent-Type: application/x-ndjson", "{}\n", 502}, {"200 OK\r\nContent-Type: text/csv", "a,b\n", 502},
		{"202 Accepted", "", 202}, {"200 OK", "", 502},
	} {
		head, got := g.call("POST", "/http/x", "HTTP/1.1 "+c.head+"\r\n\r\n"+c.body)
		if head.Status != c.status || c.status == 502 && !strings.Contains(got, "upstream_error") {
			t.Errorf("%q, %q: got %d %s", c.head, c.body, head.Status, got)
		}
	}
}
