package multiplex

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync/atomic"
	"time"
)

const (
	// StreamWindow is the most that is held for a reader that has stopped. The connection's own
	// window is as wide as can be, so that such readers cannot use it up and stall the others.
	StreamWindow = 256 << 10
	// maxRequests is how many a connection carries in its life. nginx takes no more
	// by default, and would refuse those that are on their way when it says so.
	maxRequests = 1000
)

// A shared is an HTTP/2 connection.
type shared struct {
	*http.ClientConn
	requests int // guarded by the Transport
	retired  atomic.Bool
}

// share returns once the server has stated how many streams it takes, or else closes conn.
func share(conn net.Conn, pulse time.Duration) (*shared, error) {
	wire := &greeted{Conn: conn, result: make(chan error, 1)}
	transport := &http.Transport{
		DialContext: func(context.Context, string, string) (net.Conn, error) { return wire, nil },
		Protocols:   new(http.Protocols), DisableCompression: true, IdleConnTimeout: idleTimeout,
		HTTP2: &http.HTTP2Config{
			MaxReceiveBufferPerStream: StreamWindow, MaxReceiveBufferPerConnection: math.MaxInt32 / 2,
			MaxEncoderHeaderTableSize: 1, // none, so that no user's token shows in the size of another's header
			SendPingTimeout:           pulse, PingTimeout: pulse, WriteByteTimeout: 2 * pulse,
		},
	}
	transport.Protocols.SetUnencryptedHTTP2(true) // by net/http, that is
	client, err := transport.NewClientConn(context.Background(), "http", "server:80")
	if err == nil {
		select {
		case err = <-wire.result:
		case <-time.After(pulse):
			err = errors.New("it is silent")
		}
		if err = cmp.Or(err, client.Err()); err == nil && client.Available() == 0 {
			err = errors.New("it takes no request")
		}
	}
	if err != nil {
		_ = conn.Close()
		return nil, &net.OpError{Op: "dial", Net: "tcp", Addr: conn.RemoteAddr(), Err: fmt.Errorf("the server does not begin HTTP/2: %w", err)}
	}
	s := &shared{ClientConn: client}
	client.SetStateHook(func(*http.ClientConn) { s.closeIfDone() })
	return s, nil
}

// A greeted tells when the server's first frame, its SETTINGS, has been acted on: that is when more is asked for.
type greeted struct {
	net.Conn
	first  []byte // as much of that frame's header as has been read
	read   int
	result chan error
	told   bool
}

func (g *greeted) Read(p []byte) (int, error) {
	if g.told {
		return g.Conn.Read(p)
	}
	const headerSize = 9
	if len(g.first) == headerSize && g.read >= headerSize+int(g.first[1])<<8+int(g.first[2]) {
		g.told = true
		g.tell(nil)
		return g.Conn.Read(p)
	}
	n, err := g.Conn.Read(p)
	g.first, g.read = append(g.first, p[:min(n, headerSize-len(g.first))]...), g.read+n
	if g.told = err != nil; g.told {
		g.tell(err)
	}
	return n, err
}

// Close is what net/http does about a first frame of another kind.
func (g *greeted) Close() error {
	g.tell(net.ErrClosed)
	return g.Conn.Close()
}

func (g *greeted) tell(err error) {
	select {
	case g.result <- err:
	default:
	}
}

func (s *shared) spent() bool { return s.retired.Load() || s.Err() != nil }

func (s *shared) hasRoom() bool { return !s.spent() && s.Available() > 0 }

func (s *shared) reserve() bool {
	if s.Reserve() != nil {
		return false
	}
	if s.requests++; s.requests == maxRequests {
		s.retire()
	}
	return true
}

// send uses a place that was reserved.
func (s *shared) send(request *http.Request) (*http.Response, error) {
	var begun atomic.Bool
	ctx := httptrace.WithClientTrace(request.Context(), &httptrace.ClientTrace{WroteHeaderField: func(string, []string) { begun.Store(true) }})
	if request = request.WithContext(ctx); request.ContentLength == 0 {
		request.Body = nil // or it would pass for one of unknown length
	}
	response, err := s.RoundTrip(request)
	if err != nil && ctx.Err() == nil && !begun.Load() && !s.hasRoom() { // a GOAWAY has come between
		err = errShared
	}
	return response, err
}

// A streamError has the fields of net/http's own, which errors.As fills in.
type streamError struct {
	StreamID, Code uint32
	Cause          error
}

func (e streamError) Error() string { return fmt.Sprint("HTTP/2 stream error ", e.Code) }

// refused is true of REFUSED_STREAM, and of a stream beyond a GOAWAY's last, which net/http tells only in words.
func refused(err error) bool {
	const refusedStream = 7
	if reset := new(streamError); errors.As(err, reset) {
		return reset.Code == refusedStream
	}
	return err != nil && strings.HasSuffix(err.Error(), "received Server's graceful shutdown GOAWAY")
}

func (s *shared) retire() {
	s.retired.Store(true)
	s.closeIfDone()
}

func (s *shared) closeIfDone() {
	if s.retired.Load() && s.InFlight() == 0 {
		go func() { _ = s.Close() }() // which may wait for the server
	}
}
