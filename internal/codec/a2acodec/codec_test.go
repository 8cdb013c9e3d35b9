package a2acodec_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/codec/a2acodec"
	"github.com/qifeng-gateway/qifeng/internal/content/cards"
	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/internal/transport/upstream"
)

const hello = `{"message":{"messageId":"m","role":"ROLE_USER","parts":[{"text":"hello"}]}}`

// A server has cards and agents by their paths. It notes each send, as its path and its version.
type server struct {
	cards     map[string]string
	rest, rpc []string

	mu    sync.Mutex
	sends []string
	last  *http.Request
	body  string
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	body := testkit.Must(io.ReadAll(r.Body))
	if r.Body = io.NopCloser(bytes.NewReader(body)); r.UserAgent() != a2acodec.UserAgent {
		s.last, s.body = r, string(body)
	}
	if bytes.Contains(body, []byte("hello")) {
		s.sends = append(s.sends, r.URL.Path+" "+r.Header.Get("A2A-Version"))
	}
	folder, forCard := strings.CutSuffix(r.URL.Path, call.CardPath[1:])
	switch below := func(path string) bool { return strings.HasPrefix(r.URL.Path, path) }; {
	case forCard && s.cards[folder] == "503":
		w.WriteHeader(http.StatusServiceUnavailable)
	case forCard && s.cards[folder] != "":
		_, _ = io.WriteString(w, s.cards[folder])
	case !forCard && slices.ContainsFunc(s.rest, below) && r.Method == http.MethodGet:
		http.Error(w, `{"error":{"code":404,"details":[{"reason":"TASK_NOT_FOUND"}]}}`, http.StatusNotFound)
	case !forCard && slices.ContainsFunc(s.rest, below):
		_, _ = io.WriteString(w, `{"message":{}}`)
	case slices.Contains(s.rpc, r.URL.Path):
		w.Header().Set("X-A2A-Extensions", "used")
		testbed.RPCAgent{Path: r.URL.Path, Results: func(string, []byte) []string { return []string{`{"kind":"message"}`} }}.ServeHTTP(w, r)
	default:
		http.NotFound(w, r)
	}
}

func (s *server) change(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

func connect(t *testing.T, handler http.Handler, route call.Route, rules a2a.Rules) *upstream.Client {
	running := httptest.NewServer(handler)
	t.Cleanup(running.Close)
	route.Path, route.Upstream, route.Protocol = "/a2a/", testkit.Must(url.Parse(running.URL+"/agents/loans/")), a2a.Protocol{Rules: rules}
	client := upstream.NewClient(&route, nil)
	client.Codec = a2acodec.New(client, rules)
	t.Cleanup(client.Close)
	return client
}

func ask(t *testing.T, client *upstream.Client, method, target, body string) (string, error) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	_, answer, err := client.Ask(ctx, &upstream.Request{Method: method, Target: target, Body: []byte(body), Header: map[string]string{a2a.VersionHeader: "1.0"}})
	return string(answer), err
}

func send(t *testing.T, client *upstream.Client) error {
	_, err := ask(t, client, "POST", "/agents/loans/message:send", hello)
	return err
}

func cardAt(folder string, interfaces ...string) map[string]string {
	return map[string]string{folder: testbed.CardOffering(interfaces...)}
}

func TestWhereASendGoes(t *testing.T) {
	const own, host = "/agents/loans/", "https://elsewhere.invalid"
	rootCard, list := call.Route{RootCard: true}, strings.Fields
	for name, c := range map[string]struct {
		server *server
		route  call.Route
		rules  a2a.Rules
		want   string // the one send, or else a part of the error
	}{
		"no card":                {server: &server{rest: list(own)}, want: own + "message:send 1.0"},
		"a card that is hidden":  {server: &server{cards: map[string]string{own: "503"}, rest: list(own)}, want: own + "message:send 1.0"},
		"a public URL":           {server: &server{cards: cardAt(own, "HTTP+JSON 1.0 "+host+"/public"), rest: list(own + " /public/")}, want: own + "message:send 1.0"},
		"a card that says less":  {server: &server{cards: cardAt(own, "GRPC 1.0 grpc.invalid:1"), rest: list(own)}, want: own + "message:send 1.0"},
		"the least translation":  {server: &server{cards: cardAt(own, "JSONRPC 1.0 "+host+"/rpc", "HTTP+JSON 1.0 "+host+"/rest"), rest: list("/rest/"), rpc: list("/rpc")}, want: "/rest/message:send 1.0"},
		"the newer version":      {server: &server{cards: cardAt(own, "JSONRPC 0.3 "+host+"/old", "JSONRPC 1.0.1 "+host+"/rpc?a=b"), rpc: list("/old /rpc")}, want: "/rpc 1.0"},
		"the one that answers":   {server: &server{cards: cardAt(own, "HTTP+JSON 1.0 "+host+"/rest", "JSONRPC 1.0 "+host+"/rpc"), rpc: list("/rpc")}, want: "/rpc 1.0"},
		"a card of 0.3":          {server: &server{cards: map[string]string{own: `{"url":"` + host + `","protocolVersion":"0.3.0"}`}, rpc: list("/")}, want: "/ 0.3"},
		"JSON-RPC behind a name": {server: &server{cards: cardAt(own, "JSONRPC 1.0 "+host+"/rpc"), rpc: list("/rpc /agents/loans")}, want: "/agents/loans 1.0"},
		"a slash that it lacks":  {server: &server{cards: cardAt(own, "JSONRPC 1.0 "+host+"/rpc"), rpc: list("/rpc/")}, want: "/rpc/ 1.0"},
		"a slash too many":       {server: &server{cards: cardAt(own, "JSONRPC 1.0 "+host+own), rpc: list("/agents/loans")}, want: "/agents/loans 1.0"},
		"a card above, of its":   {server: &server{cards: cardAt("/", "JSONRPC 1.0 "+host+own+"rpc"), rpc: list(own + "rpc")}, want: own + "rpc 1.0"},
		"another agent's above":  {server: &server{cards: cardAt("/", "JSONRPC 1.0 "+host+"/rpc"), rpc: list("/rpc")}, want: own + "message:send 1.0"},
		"the root's by setting":  {server: &server{cards: cardAt("/", "JSONRPC 1.0 "+host+"/rpc"), rpc: list("/rpc")}, route: rootCard, want: "/rpc 1.0"},
		"the card's tenant":      {server: &server{cards: cardAt(own, "HTTP+JSON 1.0 "+host+"/rest loans"), rest: list("/rest/loans/")}, want: "/rest/loans/message:send 1.0"},

		"only gRPC":            {server: &server{cards: cardAt(own, "GRPC 1.0 grpc.invalid:1")}, want: "offers A2A 1.0 over gRPC; it must offer A2A 1.0 over HTTP+JSON or JSON-RPC, or A2A 0.3"},
		"another route's path": {server: &server{cards: cardAt(own, "JSONRPC 1.0 "+host+"/PAY/rpc"), rpc: list("/PAY/rpc")}, route: call.Route{Reserved: list("/pay/")}, want: "another route's"},
		"a path that climbs":   {server: &server{cards: cardAt(own, "JSONRPC 1.0 "+host+"/a/%2e%2e/pay")}, want: "not followed"},
		"tenants in 0.3":       {server: &server{cards: cardAt(own, "JSONRPC 0.3 "+host+"/rpc"), rpc: list("/rpc")}, rules: a2a.Rules{Tenants: true}, want: "has no tenants"},
	} {
		t.Run(name, func(t *testing.T) {
			err := send(t, connect(t, c.server, c.route, c.rules))
			if c.want[0] == '/' && (err != nil || !slices.Equal(c.server.sends, []string{c.want})) {
				t.Errorf("sent %q, with %v", c.server.sends, err)
			} else if c.want[0] != '/' && (!errors.Is(err, upstream.ErrNotSent) || !strings.Contains(upstream.Fault(err).Message, c.want) || c.server.sends != nil) {
				t.Errorf("sent %q, with %v", c.server.sends, err)
			}
		})
	}
}

func TestPinnedCardDecides(t *testing.T) {
	file := filepath.Join(t.TempDir(), "card.json")
	pinned := testkit.Must(a2a.ReadCard([]byte(testbed.CardOffering("JSONRPC 1.0 http://a/pinned"))))
	if err := (cards.Pins{call.CardPath: pinned}).Write(file); err != nil {
		t.Fatal(err)
	}
	s := &server{cards: cardAt("/agents/loans/", "JSONRPC 1.0 http://a/moved"), rpc: []string{"/pinned", "/moved"}}
	if err := send(t, connect(t, s, call.Route{RootCard: true}, a2a.Rules{CardFile: file})); err != nil || !slices.Equal(s.sends, []string{"/pinned 1.0"}) {
		t.Errorf("sent %q, with %v", s.sends, err)
	}
}

func TestAgentThatMovesIsFoundAndNothingIsSentTwice(t *testing.T) {
	t.Parallel()
	s := &server{cards: cardAt("/agents/loans/", "JSONRPC 0.3 http://a/old"), rpc: []string{"/old"}}
	client := connect(t, s, call.Route{}, a2a.Rules{})
	if err := send(t, client); err != nil {
		t.Fatal(err)
	}
	s.change(func() { s.cards, s.rpc = cardAt("/agents/loans/", "JSONRPC 1.0 http://a/new"), []string{"/new"} })
	calls := 1
	testkit.Eventually(t, "the agent is found again", func() bool {
		calls++
		err := send(t, client)
		if errors.Is(err, upstream.ErrNotSent) {
			t.Errorf("a call that was sent gave %v", err)
		}
		return err == nil
	})
	if len(s.sends) != calls || s.sends[calls-1] != "/new 1.0" {
		t.Errorf("%d calls made the sends %q", calls, s.sends)
	}
}

func TestAgentStaysWhereItWasWhileItsCardIsDown(t *testing.T) {
	t.Parallel()
	s := &server{cards: cardAt("/agents/loans/", "JSONRPC 1.0 http://a/rpc"), rpc: []string{"/rpc"}}
	client := connect(t, s, call.Route{}, a2a.Rules{})
	_ = send(t, client)
	s.change(func() { s.cards["/agents/loans/"], s.rpc = "503", nil })
	_ = send(t, client)
	time.Sleep(1100 * time.Millisecond) // after which that miss leads to a survey
	_ = send(t, client)
	if !slices.Equal(s.sends, slices.Repeat([]string{"/rpc 1.0"}, 3)) {
		t.Errorf("sent %q", s.sends)
	}
}

func TestTaskIsNotGivenUpOnAGuess(t *testing.T) {
	for _, rest := range [][]string{nil, {"/agents/loans/"}} {
		client := connect(t, &server{cards: map[string]string{"/agents/loans/": "503"}, rest: rest}, call.Route{}, a2a.Rules{})
		if got, err := ask(t, client, "GET", "/agents/loans/tasks/t", ""); (err != nil) != (rest == nil) {
			t.Errorf("with an agent at %q: got %s, %v", rest, got, err)
		}
	}
}

func TestWhichCardIsServed(t *testing.T) {
	ours, theirs := testbed.CardOffering("JSONRPC 1.0 http://a/agents/loans/"), testbed.CardOffering("JSONRPC 1.0 http://a/agents/fx/")
	for _, c := range []struct {
		cards       map[string]string
		rootCard    bool
		asked, want string
	}{
		{map[string]string{"/agents/loans/": ours}, true, "/", ours},
		{map[string]string{"/agents/loans/": ours, "/": theirs}, true, "/", ours},
		{map[string]string{"/agents/loans/": theirs, "/": ours}, true, "/", ours},
		{map[string]string{"/agents/loans/": ours, "/": "<html>"}, true, "/", ours},
		{map[string]string{"/": theirs}, true, "/agents/loans/", theirs},
		{map[string]string{"/": ours}, false, "/agents/loans/", ours},
		{map[string]string{"/": theirs}, false, "/agents/loans/", "404 page not found\n"},
	} {
		client := connect(t, &server{cards: c.cards}, call.Route{RootCard: c.rootCard}, a2a.Rules{})
		if got, err := ask(t, client, "GET", c.asked+call.CardPath[1:], ""); got != c.want || err != nil {
			t.Errorf("%+v: got %s, %v", c, got, err)
		}
	}
}

func TestWhatAJSONRPCAgentIsSent(t *testing.T) {
	for _, c := range []struct{ version, method, target, body, want string }{
		{"1.0", "POST", "acme/message:send?novel=1", `{"message": {"n": 1.10}}`, `"SendMessage","params":{"message":{"n": 1.10},"tenant":"acme"}`},
		{"1.0", "POST", "tasks/t:cancel", `{"tenant":"acme","metadata":{"a":1}}`, `"CancelTask","params":{"id":"t","tenant":"acme","metadata":{"a":1}}`},
		{"1.0", "GET", "tasks?pageSize=2&includeArtifacts=true&status=S", "", `"ListTasks","params":{"status":"S","pageSize":2,"includeArtifacts":true}`},
		{"0.3", "GET", "tasks/-?id=a%2Fb&historyLength=3", "", `"tasks/get","params":{"id":"a/b","historyLength":3}`},
		{"0.3", "POST", "tasks/urn:uuid:7d1c:subscribe", "", `"tasks/resubscribe","params":{"id":"urn:uuid:7d1c"}`},
	} {
		s := &server{cards: cardAt("/agents/loans/", "JSONRPC "+c.version+" http://a/rpc"), rpc: []string{"/rpc"}}
		client := connect(t, s, call.Route{}, a2a.Rules{Tenants: c.version == "1.0"})
		response := testkit.Must(client.Do(t.Context(), &upstream.Request{
			Method: c.method, Target: "/agents/loans/" + c.target, Body: []byte(c.body), Header: map[string]string{a2a.VersionHeader: "1.0", a2a.ExtensionsHeader: "asked"},
		}, time.Now().Add(time.Minute)))
		if response.Close(); s.body != `{"jsonrpc":"2.0","id":1,"method":`+c.want+"}" || s.last.RequestURI != "/rpc" {
			t.Errorf("%s: %s got %s", c.target, s.last.RequestURI, s.body)
		}
		if c.version == "0.3" && (s.last.Header.Get("X-A2A-Extensions") != "asked" || response.Header(a2a.ExtensionsHeader) != "used") {
			t.Errorf("%s: the extensions were lost: %v", c.target, s.last.Header)
		}
	}
}

func TestDiscovery(t *testing.T) {
	const own = "/agents/loans/"
	answering := func(status int) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != own+call.CardPath[1:] {
				w.WriteHeader(status)
			}
			_, _ = io.WriteString(w, testbed.CardOffering("JSONRPC 1.0 http://a/rpc"))
		}
	}
	older := http.NewServeMux()
	older.Handle(call.OlderCardPath, testbed.RPCAgent{CardPath: call.OlderCardPath, Card: `{"url":"http://a/"}`})
	sendOnly := http.NewServeMux()
	sendOnly.Handle("POST "+own+"message:send", http.NotFoundHandler())
	sendOnly.Handle(own+call.CardPath[1:], &server{cards: cardAt(own, "HTTP+JSON 1.0 http://a"+own)})
	endless := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	})
	for want, handler := range map[string]http.Handler{
		"^ the upstream has no card .* status 200":                           endless,
		"^A2A 1.0 over HTTP.JSON at /agents/loans/ by its card, .* <nil>":    sendOnly,
		"^A2A 1.0 over HTTP.JSON at /agents/loans/ <nil>":                    &server{rest: []string{own}},
		"^A2A 0.3 over JSON-RPC at /rpc <nil>":                               &server{cards: cardAt(own, "JSONRPC 0.3 http://a/rpc"), rpc: []string{"/rpc"}},
		"^A2A 1.0 over JSON-RPC at /rpc by its card, .* status 401 <nil>":    answering(401),
		"^ asked for an unknown task .* status 500":                          answering(500),
		"^ the agent's card offers A2A 1.0 over JSON-RPC, and no such agent": answering(404),
		"^ the agent's card offers A2A 1.0 over HTTP.JSON, and no such":      &server{cards: cardAt(own, "HTTP+JSON 1.0 http://a"+own)},
		"^ the agent's card offers A2A 0.3 over HTTP.JSON; it must":          &server{cards: cardAt(own, "HTTP+JSON 0.3 http://a/")},
		"^ the upstream has no card .* status 404":                           &server{},
		"^ the agent has its card only at /.well-known/agent.json":           older,
	} {
		found, err := connect(t, handler, call.Route{}, a2a.Rules{}).Discover(t.Context())
		if got := fmt.Sprint(found, " ", err); !regexp.MustCompile(want).MatchString(got) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
