package bench

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
	"github.com/qifeng-gateway/qifeng/internal/retry"
)

const (
	// A flat-out stream sends this much with one system call, and at least one event.
	burstEvents, burstBytes = 100, 512 << 10

	shortEvents = 5 // of which the last is the call's result
	shortPause  = 10 * time.Millisecond

	tracesTarget = "/v1/traces" // the source takes them, and drops them
)

// A source is the upstream. Each endless stream gets one event at once, and
// the rest of its workload once released is closed.
type source struct {
	workload workload
	answers
	older bool
	burst int

	server   *http.Server
	listener net.Listener
	sessions atomic.Int64
	opened   atomic.Int64
	released chan struct{}
	ctx      context.Context
	stop     context.CancelFunc
}

// answers are the messages with which MCP tools answer. On an A2A workload, the result is the agent's.
type answers struct{ notification, result shape }

func (a answers) older(id string) answers {
	return answers{a.notification.older(id), a.result.older(id)}
}

func startSource(w workload, older bool) (*source, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	s := &source{workload: w, answers: answers{notification(w.eventBytes), toolResult(w.eventBytes)}, older: older, burst: 1, listener: listener, released: make(chan struct{})}
	if w.a2a {
		s.result = agentReply(w.eventBytes)
	}
	if w.interval == flatOut {
		s.burst = max(1, min(burstEvents, burstBytes/w.eventBytes))
	}
	s.ctx, s.stop = context.WithCancel(context.Background())
	s.server = &http.Server{Handler: s, ReadHeaderTimeout: time.Minute}
	go func() { _ = s.server.Serve(listener) }()
	return s, nil
}

func (s *source) close() {
	s.stop()
	_ = s.server.Close()
}

// ServeHTTP leaves it to the clients to notice what could not be written.
func (s *source) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	switch {
	case r.URL.Path == mcpTarget && s.older:
		s.serveOlderMCP(w, r, body)
	case r.URL.Path == mcpTarget && r.Header.Get("Mcp-Method") == mcp.Discover:
		_, _ = w.Write(mcp.Respond(jsonscan.Get(body, "id"), []byte(`{"supportedVersions":["2026-07-28"]}`)))
	case r.URL.Path == mcpTarget:
		s.serveTool(w, r.Header.Get("Mcp-Name"), s.answers)
	case strings.HasPrefix(r.URL.Path, agentTarget) && s.older:
		s.serveOlderAgent(w, r, body)
	case strings.HasPrefix(r.URL.Path, agentTarget):
		s.serveAgent(w, r, body)
	case r.URL.Path != tracesTarget:
		http.NotFound(w, r)
	}
}

// serveOlderMCP speaks 2025-11-25, with sessions that each have a stream of their own.
func (s *source) serveOlderMCP(w http.ResponseWriter, r *http.Request, body []byte) {
	switch m := mcp.ReadInbound(body); {
	case m.Method == "initialize":
		w.Header().Set(mcp.SessionHeader, fmt.Sprintf("%036d", s.sessions.Add(1)))
		_, _ = w.Write(mcp.Respond(m.ID, []byte(`{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"source","version":"1"}}`)))
	case r.Header.Get(mcp.SessionHeader) == "":
		w.WriteHeader(http.StatusBadRequest)
	case r.Method == http.MethodGet:
		w.Header().Set("Content-Type", "text/event-stream")
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	case m.Method == mcp.CallTool:
		s.serveTool(w, string(jsonscan.Text(jsonscan.Get(body, "params", "name"))), s.answers.older(string(m.ID)))
	default:
		w.WriteHeader(http.StatusAccepted)
	}
}

func (s *source) serveTool(w http.ResponseWriter, tool string, with answers) {
	switch tool {
	case wholeTool:
		serveWhole(w, with.result)
	case shortTool:
		with.serveShort(w)
	case gushTool:
		with.serveGush(w)
	case endlessTool:
		s.serveEndless(w, with.notification, with.notification)
	}
}

func serveWhole(w http.ResponseWriter, result shape) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(result.size()))
	_, _ = w.Write(result.append(make([]byte, 0, result.size()), 0, clock()))
}

func (a answers) shortShape(number int64) shape {
	if number == shortEvents-1 {
		return a.result
	}
	return a.notification
}

// serveShort pauses after the first event, so that a relay gains nothing by waiting for the rest.
func (a answers) serveShort(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "text/event-stream")
	for number := range int64(shortEvents) {
		_, _ = w.Write(a.shortShape(number).appendEvent(nil, number, clock()))
		if number == 0 {
			_ = http.NewResponseController(w).Flush()
			time.Sleep(shortPause)
		}
	}
}

func (s *source) serveEndless(w http.ResponseWriter, first, rest shape) {
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	context.AfterFunc(s.ctx, func() { _ = conn.Close() })
	const header = "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
	if _, err := conn.Write(first.appendChunk([]byte(header), 0, clock())); err != nil || s.workload.interval == never {
		return
	}
	if retry.Await(s.ctx, s.released) {
		s.stream(conn, rest)
		_ = conn.Close()
	}
}

// stream writes until the connection closes. Paced streams are spread evenly over the interval.
func (s *source) stream(conn net.Conn, event shape) {
	interval, streams := s.workload.interval, time.Duration(s.workload.streams)
	due := clock() + interval*(time.Duration(s.opened.Add(1))%streams)/streams
	var chunks []byte
	for number := int64(1); ; due += interval {
		time.Sleep(due - clock())
		chunks = chunks[:0]
		for now, end := clock(), number+int64(s.burst); number < end; number++ {
			chunks = event.appendChunk(chunks, number, now)
		}
		if _, err := conn.Write(chunks); err != nil {
			return
		}
	}
}
