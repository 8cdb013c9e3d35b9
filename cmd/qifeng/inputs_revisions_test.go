package main

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

func initialising(revision string) string {
	return rpc("initialize", `{"protocolVersion":"`+revision+`","capabilities":{},"clientInfo":{"name":"agent","version":"1"}}`)
}

// An olderServer speaks one revision of MCP. It logs each request as "SESSION METHOD BODY".
type olderServer struct {
	revision  string
	stateless bool
	log       testkit.Log
	sessions  sync.Map
	begun     atomic.Int64
	answers   chan string
}

func (u *olderServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, session := testkit.Must(io.ReadAll(r.Body)), r.Header.Get("Mcp-Session-Id")
	id, method := jsonscan.Get(body, "id"), string(jsonscan.Text(jsonscan.Get(body, "method")))
	_, known := u.sessions.Load(session)
	switch {
	case method == "initialize":
		if session = fmt.Sprint("s", u.begun.Add(1)); !u.stateless {
			u.sessions.Store(session, true)
			w.Header().Set("Mcp-Session-Id", session)
		}
		_, _ = fmt.Fprintf(w, `{"id":%s,"result":{"protocolVersion":%q,"capabilities":{"tools":{},"tasks":{},"experimental":{}}}}`, id, u.revision)
	case method == "server/discover" && u.stateless: // as some answer any method that they lack
		w.WriteHeader(http.StatusInternalServerError)
		return
	case r.Header.Get("Mcp-Protocol-Version") != u.revision:
		w.WriteHeader(http.StatusBadRequest)
		return
	case !known && !u.stateless:
		w.WriteHeader(http.StatusNotFound)
		return
	case r.Method == http.MethodGet:
		w.WriteHeader(http.StatusMethodNotAllowed)
	case method == "tools/call":
		_, _ = fmt.Fprintf(&u.log, "%s runs %s\n", session, jsonscan.Get(body, "params", "name"))
		u.run(w, r, body)
		return
	case method == "" && id != nil:
		u.answers <- string(jsonscan.Get(body, "result"))
		fallthrough
	default:
		w.WriteHeader(http.StatusAccepted)
	}
	_, _ = fmt.Fprintf(&u.log, "%s %s %s\n", session, r.Method, body)
}

// run gives a tool's arguments back, with the session.
func (u *olderServer) run(w http.ResponseWriter, r *http.Request, body []byte) {
	emit := func(format string, args ...any) {
		w.Header().Set("Content-Type", "text/event-stream")
		_, _ = fmt.Fprintf(w, "data: "+format+"\n\n", args...)
		_ = http.NewResponseController(w).Flush()
	}
	echo := string(jsonscan.Get(body, "params", "arguments"))
	switch string(jsonscan.Text(jsonscan.Get(body, "params", "name"))) {
	case "crash":
		panic(http.ErrAbortHandler)
	case "slow":
		emit(`{"method":"notifications/progress","params":{"progressToken":%s,"progress":1}}`, jsonscan.Get(body, "params", "_meta", "progressToken"))
		<-r.Context().Done()
	case "confirm":
		emit(`{"id":"q","method":"elicitation/create","params":{"message":"Sure?","requestedSchema":{"type":"object","properties":{}}}}`)
		select {
		case echo = <-u.answers:
		case <-r.Context().Done():
		}
	}
	emit(`{"id":%s,"result":{"content":[],"structuredContent":{"session":%q,"echo":%s}}}`, jsonscan.Get(body, "id"), r.Header.Get("Mcp-Session-Id"), echo)
}

// declaring gives a request's client these capabilities, and the request a progress token.
func declaring(capabilities, request string) string {
	return strings.Replace(request, `"io.modelcontextprotocol/clientCapabilities":{`, `"progressToken":"mine","io.modelcontextprotocol/clientCapabilities":{`+capabilities+",", 1)
}

func TestOlderMCPServers(t *testing.T) {
	t.Parallel()
	upstream, servers := http.NewServeMux(), map[string]*olderServer{}
	s := initialise(t, upstream)
	add := func(path string, server *olderServer, settings ...string) *olderServer {
		upstream.Handle(path, server)
		s.addRoute(path, "mcp", path, settings...)
		return server
	}
	for _, revision := range []string{"2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"} {
		for path, stateless := range map[string]bool{"/" + revision: false, "/stateless-" + revision: true} {
			servers[path] = add(path, &olderServer{revision: revision, stateless: stateless})
		}
	}
	few, brief := add("/few", &olderServer{revision: "2025-06-18"}, "sessions: 1"), add("/brief", &olderServer{revision: "2025-06-18"}, "session_idle: 100ms")
	add("/guarded", &olderServer{revision: "2025-03-26"}, "guard: {rules: [{detect: [card], action: mask}]}")
	colleague := s.addColleague()
	report := s.check("gateway.yaml", 0)
	s.serve()
	s.serveAdapter()
	const path = "/2025-06-18"
	server := servers[path]
	session := func(caller *config.Adapter, path string) string {
		got := answerOf(s.send(testbed.Sign(caller, "POST", path, calling("echo", "{}"))))
		has(t, got, `"session":"s`)
		return strings.TrimPrefix(regexp.MustCompile(`"session":"\w+`).FindString(got), `"session":"`)
	}

	t.Run("each revision is found, and bytes are kept", func(t *testing.T) {
		const arguments = `{"z":12345678901234567890.10, "a":"\u4f59<额>"}`
		for path, server := range servers {
			matches(t, report, `ok +route `+path+`: .*speaks MCP `+server.revision)
			has(t, s.ask("POST", path, calling("echo", arguments)), "200 ", `"echo":`+arguments)
		}
	})
	t.Run("the guard and the audit log see no difference", func(t *testing.T) {
		has(t, s.ask("POST", "/guarded", rpc("tools/call", `{"name":"cards","arguments":{"pan":"6222021234567894"}}`)), `"pan":"622*********7894"`)
		matches(t, s.audit(0, "", "search", "--json"), `/guarded.*tools/call.*cards`)
	})
	t.Run("only what can be carried is offered", func(t *testing.T) {
		has(t, s.ask("POST", path, declaring(`"roots":{},"elicitation":{"form":{},"url":{}}`, testbed.MCP(1, "server/discover", "{}"))), `"capabilities":{"tools":{}},"resultType":"complete","supportedVersions":["2026-07-28"]`)
		if told := server.log.String(); !strings.Contains(told, `"elicitation"`) || regexp.MustCompile(`roots|"url"|tasks`).MatchString(told) {
			t.Errorf("the server was told %s", told)
		}
	})
	t.Run("a session is one caller's, and is made again", func(t *testing.T) {
		own, other := session(s.partner, path), session(colleague, path)
		if own == other || session(s.partner, path) != own {
			t.Errorf("the sessions are %s and %s", own, other)
		}
		server.sessions.Clear()
		if next := session(s.partner, path); next == own || next == other {
			t.Errorf("it went on in %s", next)
		}
	})
	t.Run("sessions are bounded in number and idle time", func(t *testing.T) {
		first := session(s.partner, "/few")
		session(colleague, "/few")
		few.log.Await(t, first+" DELETE")
		brief.log.Await(t, session(s.partner, "/brief")+" DELETE")
	})
	t.Run("a call that may have run is not sent again", func(t *testing.T) {
		has(t, s.ask("POST", path, calling("crash", "{}")), "502 ")
		if runs := strings.Count(server.log.String(), `runs "crash"`); runs != 1 {
			t.Errorf("it ran %d times", runs)
		}
	})
	t.Run("progress and cancellation pass", func(t *testing.T) {
		response := s.open("POST", path, declaring(`"sampling":{}`, calling("slow", "{}")))
		has(t, testkit.Must(bufio.NewReader(response.Body).ReadString('}')), "event: message\n", `"progressToken":"mine"`)
		_ = response.Body.Close()
		server.log.Await(t, "notifications/cancelled")
	})
}

func TestAQuestionAnsweredThroughAnotherGatewaySaysWhatToDo(t *testing.T) {
	t.Parallel()
	server := &olderServer{revision: "2025-06-18", answers: make(chan string, 1)}
	s := initialise(t, server)
	gateways := s.serveTwoOnRedis()
	round := func(gateway int, input string) string {
		request := declaring(`"elicitation":{}`, testbed.MCP(1, "tools/call", `{"name":"confirm"`+input+`}`))
		return answerOf(testbed.Dial(t, gateways[gateway]).Send(testbed.Sign(s.partner, "POST", "/mcp", request).Wire()))
	}
	asked := round(0, "")
	question := regexp.MustCompile(`"inputRequests":{("\w+")`).FindStringSubmatch(asked)
	if question == nil {
		t.Fatal(asked)
	}
	answer := `,"inputResponses":{` + question[1] + `:{"action":"decline"}},` + regexp.MustCompile(`"requestState":"\w+"`).FindString(asked)
	has(t, round(1, answer), "400 ", "unknown_state", "asked through another gateway", "Send the answer again", "keep each partner on one")
	has(t, round(0, answer), `"echo":{"action":"decline"}`)
	if runs := strings.Count(server.log.String(), `runs "confirm"`); runs != 1 {
		t.Errorf("it ran %d times", runs)
	}
}

func TestOlderMCPClients(t *testing.T) {
	t.Parallel()
	const link, audio = `{"type":"resource_link","uri":"bank://a"}`, `{"type":"audio","data":"AA==","mimeType":"audio/wav"}`
	const linkAsText = `{"type":"text","text":"{\"type\":\"resource_link\",\"uri\":\"bank://a\"}"}`
	s := initialise(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !testbed.AnswerProbe(w, r) {
			w.Header().Set("Content-Type", "text/event-stream")
			_, _ = io.WriteString(w, `data: {"id":1,"result":{"content":[`+link+`,`+audio+"]}}\n\n")
		}
	}))
	s.serve()
	s.serveAdapter()
	for revision, content := range map[string]string{
		"2025-06-18": link + "," + audio,
		"2025-03-26": linkAsText + "," + audio,
		"2024-11-05": linkAsText + `,{"type":"resource","resource":{"uri":"audio:content","mimeType":"audio/wav","blob":"AA=="}}`,
	} {
		greeting := s.open("POST", "/mcp", initialising(revision))
		has(t, answerOf(greeting), `"protocolVersion":"`+revision+`"`)
		session := []string{"Mcp-Session-Id", greeting.Header.Get("Mcp-Session-Id")}
		has(t, s.ask("POST", "/mcp", `{"jsonrpc":"2.0","method":"notifications/initialized"}`, session...), "202 ")
		for _, headers := range [][]string{session, {"Mcp-Protocol-Version", revision}} {
			has(t, s.ask("POST", "/mcp", rpc("tools/call", `{"name":"x"}`), headers...), "200 event: message\n"+`data: {"id":1,"result":{"content":[`+content+"]}}\n\n")
		}
	}
	has(t, s.ask("POST", "/mcp", rpc("tools/call", `{"name":"x"}`)), "200 event: message\n", linkAsText)
	has(t, s.ask("POST", "/mcp", rpc("tools/list", "{}"), "Mcp-Protocol-Version", "2024-10-07"),
		"400 ", `"id":1`, "-32022", `speaks MCP \"2024-10-07\"`, "2026-07-28, 2025-11-25, 2025-06-18, 2025-03-26, 2024-11-05")
	has(t, s.ask("GET", "/mcp", "", "Accept", "text/event-stream"), "405 ", "Streamable HTTP") // as a client of HTTP+SSE begins
}
