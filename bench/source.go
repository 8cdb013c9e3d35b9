package bench

import (
	"context"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"time"
)

// flatBurst is how many events a flat-out stream sends with one system call.
const flatBurst = 100

// A source is the upstream. Each stream gets one event at once, and the rest
// of its workload after release.
type source struct {
	workload workload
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
	s := &source{workload: w, listener: listener, released: make(chan struct{})}
	s.ctx, s.stop = context.WithCancel(context.Background())
	go func() { _ = (&http.Server{Handler: s, ReadHeaderTimeout: time.Minute}).Serve(listener) }()
	return s, nil
}

func (s *source) address() string { return s.listener.Addr().String() }
func (s *source) release()        { close(s.released) }

func (s *source) close() {
	s.stop()
	_ = s.listener.Close()
}

func (s *source) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	context.AfterFunc(s.ctx, func() { _ = conn.Close() })
	const header = "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
	if _, err := conn.Write(appendChunk([]byte(header), 0, clock())); err != nil || s.workload.interval == never {
		return
	}
	select {
	case <-s.released:
		s.stream(conn)
	case <-s.ctx.Done():
	}
}

// stream writes until the connection closes. Paced streams are spread evenly over the interval.
func (s *source) stream(conn net.Conn) {
	interval, burst := s.workload.interval, 1
	if interval == flatOut {
		burst = flatBurst
	}
	due := clock() + interval*time.Duration(s.opened.Add(1))/time.Duration(s.workload.streams)
	var chunks []byte
	for number := int64(1); ; due += interval {
		time.Sleep(due - clock())
		chunks = chunks[:0]
		for now, end := clock(), number+int64(burst); number < end; number++ {
			chunks = appendChunk(chunks, number, now)
		}
		if _, err := conn.Write(chunks); err != nil {
			return
		}
	}
}
