package http2_test

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"strings"
	"testing"
	"time"

	frames "golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/qifeng-gateway/qifeng/internal/auth/admission"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/internal/transport/memory"
	"github.com/qifeng-gateway/qifeng/internal/transport/relay"
	"github.com/qifeng-gateway/qifeng/proxy/internal/front"
	"github.com/qifeng-gateway/qifeng/proxy/internal/http2"
	"github.com/qifeng-gateway/qifeng/proxy/internal/inbound"
)

const lobbyBytes = 20 << 20

// A server speaks HTTP/2 on loopback, without a handshake.
type server struct {
	*front.Server
	t       testing.TB
	address string
	budget  *memory.Budget
	streams chan *openStream // those of /stream
}

type openStream struct {
	relay.Receiver
	done func(error)
	gone chan struct{}
}

// A halfClosing can end its writing alone, as TLS and TLCP can. Without that, a reset may overtake a GOAWAY.
type halfClosing struct{ *front.Socket }

func (h halfClosing) CloseWrite() error { return h.Conn.(*net.TCPConn).CloseWrite() }

// start serves with its own handler, unless there is another. When the test ends, all memory must have been given back.
func start(t testing.TB, with http2.Server) *server {
	listener := testkit.Must(net.Listen("tcp", "127.0.0.1:0"))
	s := &server{t: t, address: listener.Addr().String(), budget: memory.NewBudget(1<<30, time.Minute), streams: make(chan *openStream, 2*http2.MaxStreams)}
	with.MaxHeader, with.RequestTimeout, with.WriteTimeout = 32<<10, cmp.Or(with.RequestTimeout, time.Minute), cmp.Or(with.WriteTimeout, time.Minute)
	if with.Handler == nil {
		with.Handler = s.handle
	}
	s.Server = front.New(listener, front.Options{
		Serve: func(c *front.Conn) {
			c.Wire = halfClosing{c.Socket}
			with.Serve(c)
		},
		Log: slog.New(slog.DiscardHandler), Connections: 4, RequestTimeout: with.RequestTimeout, WriteTimeout: time.Minute,
		Entrance: admission.NewEntrance(admission.Options{Hold: s.budget.Open("lobby"), Bytes: lobbyBytes, Seats: 4, Turns: 1, Patience: time.Minute}),
	})
	served := make(chan error, 1)
	go func() { served <- s.Serve() }()
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), 20*time.Second)
		defer cancel()
		if err, held := errors.Join(s.Stop(ctx), <-served), s.budget.Held(); err != nil || held["lobby"]+held["app"] != 0 {
			t.Errorf("stopped with %d connections that hold %v: %v", s.Connections(), held, err)
		}
	})
	return s
}

// handle echoes a request, unless its target asks for something else.
func (s *server) handle(r *inbound.Request) inbound.Response {
	gone := make(chan struct{})
	switch {
	case r.Err != nil:
		return inbound.Response{Status: 400, Body: []byte(r.Err.Error()), Last: true}
	case r.Target == "/unread":
		return inbound.Response{Status: 401, Last: true}
	case r.Target == "/hang":
		defer r.Watch(func() { close(gone) })()
		<-gone
	case r.Target == "/stream":
		hold := s.budget.Open("app")
		_ = r.Visitor.LeaveFor(hold)
		r.Watch(func() { close(gone) })
		return inbound.Response{Status: 200, Done: hold.Release, Stream: func(to relay.Receiver, done func(error)) { s.streams <- &openStream{to, done, gone} }}
	}
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return inbound.Response{Status: 400, Body: []byte(err.Error())}
	}
	return inbound.Response{Status: 200, Body: fmt.Appendf(nil, "%v %s", r.Header, body)}
}

// A client writes whatever frames it likes.
type client struct {
	*frames.Framer
	conn    net.Conn
	nextID  uint32
	block   bytes.Buffer
	encoder *hpack.Encoder
	answers map[uint32]*answer
	goAway  *frames.GoAwayFrame // the latest
}

type answer struct {
	status, body string
	end          string // "end", or a reset's code, or both
}

func (a *answer) String() string { return a.status + " " + a.body + " " + a.end }

// dial opens the connection's window wide, and leaves each stream's at the default.
func (s *server) dial() *client {
	c := &client{conn: testkit.Must(net.Dial("tcp", s.address)), nextID: 1, answers: map[uint32]*answer{}}
	s.t.Cleanup(func() { _ = c.conn.Close() })
	_ = c.conn.SetDeadline(time.Now().Add(20 * time.Second))
	c.Framer, c.encoder = frames.NewFramer(c.conn, c.conn), hpack.NewEncoder(&c.block)
	c.ReadMetaHeaders, c.AllowIllegalWrites = hpack.NewDecoder(4096, nil), true
	testkit.Must(io.WriteString(c.conn, frames.ClientPreface))
	_, _ = c.WriteSettings(), c.WriteWindowUpdate(0, 1<<30)
	return c
}

func post(target string, more ...string) []string {
	return append([]string{":method", "POST", ":scheme", "https", ":path", target, ":authority", "a"}, more...)
}

func (c *client) encode(fields []string) []byte {
	c.block.Reset()
	for i := 0; i < len(fields); i += 2 {
		_ = c.encoder.WriteField(hpack.HeaderField{Name: fields[i], Value: fields[i+1]})
	}
	return c.block.Bytes()
}

// open sends a header, which ends the request if that is its last.
func (c *client) open(fields []string, last bool) (id uint32) {
	id, c.nextID = c.nextID, c.nextID+2
	c.answers[id] = new(answer)
	c.encode(fields)
	_ = c.WriteHeaders(frames.HeadersFrameParam{StreamID: id, BlockFragment: c.block.Next(16 << 10), EndHeaders: c.block.Len() == 0, EndStream: last})
	for c.block.Len() > 0 {
		_ = c.WriteContinuation(id, c.block.Len() <= 16<<10, c.block.Next(16<<10))
	}
	return id
}

func (c *client) send(fields []string, body string) (id uint32) {
	if id = c.open(fields, body == ""); body != "" {
		_ = c.WriteData(id, true, []byte(body))
	}
	return id
}

// until reads frames until a condition holds, or the connection ends.
func (c *client) until(condition func() bool) {
	for !condition() {
		frame, err := c.ReadFrame()
		if err != nil {
			return
		}
		a := cmp.Or(c.answers[frame.Header().StreamID], new(answer))
		switch f := frame.(type) {
		case *frames.MetaHeadersFrame:
			a.status += f.PseudoValue("status")
		case *frames.DataFrame:
			a.body += string(f.Data())
		case *frames.RSTStreamFrame:
			a.end += f.ErrCode.String()
		case *frames.GoAwayFrame:
			c.goAway = f
		}
		if f, ok := frame.(interface{ StreamEnded() bool }); ok && f.StreamEnded() {
			a.end = "end"
		}
	}
}

func (c *client) answer(id uint32) *answer {
	c.until(func() bool { return c.answers[id].end != "" })
	return c.answers[id]
}

// works requires that the connection still serves a request.
func (c *client) works(t *testing.T) {
	t.Helper()
	if got := c.answer(c.send(post("/"), "ok")).String(); !strings.HasSuffix(got, " ok end") {
		t.Errorf("the next request got %q", got)
	}
}

// sentAway returns why the connection ends.
func (c *client) sentAway() string {
	if c.until(func() bool { return false }); c.goAway == nil {
		return "no GOAWAY"
	}
	return c.goAway.ErrCode.String()
}
