package bench

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"
)

const (
	// A flat-out stream sends this much with one system call, and at least one event.
	burstEvents, burstBytes = 100, 512 << 10

	shortEvents = 5 // of which the last is the call's result
	shortPause  = 10 * time.Millisecond

	tracesTarget = "/v1/traces" // the source takes them, and drops them
)

// A source is the upstream. Each endless stream gets one event at once, and
// the rest of its workload after release.
type source struct {
	workload             workload
	notification, result shape
	burst                int

	server   *http.Server
	listener net.Listener
	opened   atomic.Int64
	released chan struct{}
	ctx      context.Context
	stop     context.CancelFunc
}

func startSource(w workload) (*source, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	s := &source{workload: w, notification: notification(w.eventBytes), result: toolResult(w.eventBytes), burst: 1, listener: listener, released: make(chan struct{})}
	if w.interval == flatOut {
		s.burst = max(1, min(burstEvents, burstBytes/w.eventBytes))
	}
	s.ctx, s.stop = context.WithCancel(context.Background())
	s.server = &http.Server{Handler: s, ReadHeaderTimeout: time.Minute}
	go func() { _ = s.server.Serve(listener) }()
	return s, nil
}

func (s *source) address() string { return s.listener.Addr().String() }
func (s *source) release()        { close(s.released) }

func (s *source) close() {
	s.stop()
	_ = s.server.Close()
}

// ServeHTTP leaves it to the clients to notice what could not be written.
func (s *source) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	var send struct{ Message struct{ MessageID string } }
	switch tool := r.Header.Get("Mcp-Name"); {
	case tool == wholeTool:
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Content-Length", strconv.Itoa(s.result.size()))
		_, _ = w.Write(s.result.append(body[:0], 0, clock()))
	case tool == shortTool:
		s.serveShort(w)
	case tool == endlessTool:
		s.serveEndless(w, s.notification, s.notification)
	case r.URL.Path == taskTarget && json.Unmarshal(body, &send) == nil:
		first, rest := taskEvents(send.Message.MessageID, s.workload.eventBytes)
		s.serveEndless(w, first, rest)
	case r.URL.Path == tracesTarget:
	default:
		http.NotFound(w, r)
	}
}

func (s *source) shortShape(number int64) shape {
	if number == shortEvents-1 {
		return s.result
	}
	return s.notification
}

// serveShort pauses after the first event, so that a relay gains nothing by waiting for the rest.
func (s *source) serveShort(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "text/event-stream")
	for number := range int64(shortEvents) {
		_, _ = w.Write(s.shortShape(number).appendEvent(nil, number, clock()))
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
	select {
	case <-s.released:
		s.stream(conn, rest)
		_ = conn.Close()
	case <-s.ctx.Done():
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
