package http1_test

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/auth/admission"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/internal/transport/relay"
	"github.com/qifeng-gateway/qifeng/internal/transport/secure"
	"github.com/qifeng-gateway/qifeng/proxy/internal/front"
	"github.com/qifeng-gateway/qifeng/proxy/internal/http1"
)

const get = "GET /next HTTP/1.1\r\nHost: a\r\n\r\n"

// A setup has the options of a front.Server, and of the http1.Server behind it.
type setup struct {
	Handler                      func(*http1.Request)
	Secure                       *secure.Acceptor
	Entrance                     *admission.Entrance
	Connections, MaxHeader       int
	RequestTimeout, WriteTimeout time.Duration
}

type server struct {
	*front.Server
	t       *testing.T
	address string
	trust   *tls.Config // nil for plain HTTP
}

// start serves on loopback. Each of faults is what one Accept fails with.
func start(t *testing.T, options setup, faults ...error) *server {
	listener := testkit.Must(net.Listen("tcp", "127.0.0.1:0"))
	s := &server{t: t, address: listener.Addr().String(), Server: front.New(&faulty{listener, faults}, front.Options{
		Serve: http1.New(options.Handler, cmp.Or(options.MaxHeader, 4<<10)).Serve, Secure: options.Secure, Log: slog.New(slog.DiscardHandler),
		Entrance:    cmp.Or(options.Entrance, admission.NewEntrance(admission.Options{Bytes: 1 << 30, Seats: 1000, Turns: 1, Patience: time.Minute})),
		Connections: max(options.Connections, 1), RequestTimeout: cmp.Or(options.RequestTimeout, time.Minute), WriteTimeout: cmp.Or(options.WriteTimeout, time.Minute),
	})}
	served := make(chan error, 1)
	go func() { served <- s.Serve() }()
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), 20*time.Second)
		defer cancel()
		if err := errors.Join(s.Stop(ctx), <-served); err != nil || s.Connections() != 0 {
			t.Errorf("stopped with %d connections: %v", s.Connections(), err)
		}
	})
	return s
}

type faulty struct {
	net.Listener
	faults []error
}

func (l *faulty) Accept() (conn net.Conn, err error) {
	if len(l.faults) == 0 {
		return l.Listener.Accept()
	}
	err, l.faults = l.faults[0], l.faults[1:]
	return nil, &net.OpError{Op: "accept", Err: os.NewSyscallError("accept4", err)}
}

func overPlainAndTLS(t *testing.T, options setup, test func(*testing.T, *server)) {
	t.Run("plain", func(t *testing.T) { test(t, start(t, options)) })
	t.Run("TLS", func(t *testing.T) {
		lender := httptest.NewTLSServer(nil) // of a certificate
		defer lender.Close()
		options.Secure = secure.NewAcceptor(func() secure.Server { return secure.Server{TLS: lender.TLS} })
		s := start(t, options)
		s.trust = lender.Client().Transport.(*http.Transport).TLSClientConfig.Clone()
		s.trust.ServerName = "127.0.0.1"
		test(t, s)
	})
}

type client struct {
	net.Conn
	in *bufio.Reader
}

func (s *server) send(text string) *client {
	conn := testkit.Must(net.Dial("tcp", s.address))
	s.t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(20 * time.Second))
	c := &client{Conn: conn}
	if s.trust != nil {
		c.Conn = tls.Client(conn, s.trust)
	}
	c.in = bufio.NewReader(c.Conn)
	testkit.Must(io.WriteString(c, text))
	return c
}

func (c *client) body() (string, error) {
	response, err := http.ReadResponse(c.in, nil)
	if err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	return string(body), err
}

// bodies returns those of all whole responses until the connection ends.
func (c *client) bodies() string {
	var all []string
	for body, err := c.body(); err == nil; body, err = c.body() {
		all = append(all, body)
	}
	return strings.Join(all, "|")
}

func echo(r *http1.Request) {
	if r.Err != nil {
		r.Response.SetBodyString("bad header")
		return
	}
	if string(r.Header.RequestURI()) == "/unread" {
		r.Response.SetBodyString("unread")
		return
	}
	body, err := io.ReadAll(r)
	if err != nil {
		_, _ = io.ReadAll(r) // which must not get past the fault
		r.Response.SetBodyString("bad body")
		return
	}
	r.Response.SetBodyString(fmt.Sprintf("%s=%s", r.Header.RequestURI(), body))
}

func TestNextRequestIsReadOnlyAfterAWholeOne(t *testing.T) {
	const post, chunked = "POST / HTTP/1.1\r\nHost: a\r\n", "POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n"
	sized := fmt.Sprintf("Content-Length: %d\r\n\r\n", len(get))
	s := start(t, setup{Handler: echo, Connections: 100})
	for name, c := range map[string]struct{ request, want string }{
		"sized":                  {post + "Content-Length: 2\r\n\r\nab", "/=ab|/next="},
		"chunked, with trailer":  {chunked + "1;x=y\r\na\r\n1\r\nb\r\n0\r\nT: v\r\n\r\n", "/=ab|/next="},
		"invited":                {post + "Expect: 100-continue\r\nContent-Length: 1\r\n\r\na", "|/=a|/next="},
		"a request in a GET":     {"GET / HTTP/1.1\r\nHost: a\r\n" + sized, "/=" + get},
		"a request left unread":  {"POST /unread HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\n" + sized, "unread"},
		"a request passed over":  {"POST /unread HTTP/1.1\r\nHost: a\r\n" + sized + get, "unread|/next="},
		"one that is not all in": {"POST /unread HTTP/1.1\r\nHost: a\r\nContent-Length: 99\r\n\r\n", "unread"},
		"asked to close":         {post + "Connection: close\r\n\r\n", "/="},
		"length and chunks":      {post + "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n", "/="},
		"two lengths":            {post + "Content-Length: 0\r\nContent-Length: 1\r\n\r\n", "bad header"},
		"huge header":            {post + "X: " + strings.Repeat("x", 5000) + "\r\n\r\n", "bad header"},
		"cut body":               {post + "Content-Length: 99\r\n\r\n", "bad body"},
		"bare LF after a size":   {chunked + "1\na\r\n0\r\n\r\n", "bad body"},
		"chunk over its size":    {chunked + "1\r\nab\r\n0\r\n\r\n", "bad body"},
		"bare LF in the trailer": {chunked + "0\r\n\n\r\n", "bad body"},
		"huge trailer":           {chunked + "0\r\n" + strings.Repeat("T: v\r\n", 1000) + "\r\n", "bad body"},
	} {
		client := s.send(c.request + get)
		_ = client.Conn.(*net.TCPConn).CloseWrite()
		if got := client.bodies(); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestWhatAClientSentAheadReachesNoOther(t *testing.T) {
	s := start(t, setup{Handler: echo, Connections: 100})
	for range 20 {
		first := s.send("POST /first HTTP/1.1\r\nHost: a\r\nConnection: close\r\nContent-Length: 1\r\n\r\naPOST /left").bodies()
		if second, err := s.send(get).body(); first != "/first=a" || second != "/next=" {
			t.Fatalf("got %q, and then %q, %v", first, second, err)
		}
	}
}

// streaming answers /stream with send, and anything else as echo does.
func streaming(send func(*http1.Stream) error) func(*http1.Request) {
	return func(r *http1.Request) {
		if echo(r); string(r.Header.RequestURI()) == "/stream" {
			r.Response.ResetBody()
			r.Stream(func(to relay.Receiver, done func(error)) { go func() { done(send(to.(*http1.Stream))) }() })
		}
	}
}

const getStream = "GET /stream HTTP/1.1\r\nHost: a\r\n\r\n"

func piece(i int) []byte { return bytes.Repeat([]byte{byte('a' + i%26)}, 100_000) }

// fill sends until the client is behind, and returns how many pieces that took.
func fill(stream *http1.Stream) (pieces int, err error) {
	for taken := true; taken && err == nil; pieces++ {
		taken, err = stream.Send(piece(pieces))
	}
	return pieces, err
}

func TestSendDoesNotWaitForASlowClientAndLosesNothing(t *testing.T) {
	filled := make(chan int, 1)
	overPlainAndTLS(t, setup{Handler: streaming(func(stream *http1.Stream) error {
		pieces, err := fill(stream)
		filled <- pieces
		return errors.Join(err, stream.Flush())
	})}, func(t *testing.T, s *server) {
		c := s.send(getStream + get)
		var want strings.Builder
		for i := range <-filled {
			want.Write(piece(i))
		}
		if got, err := c.body(); got != want.String() || err != nil {
			t.Fatalf("got %d bytes for %d: %v", len(got), want.Len(), err)
		}
		if got, err := c.body(); got != "/next=" {
			t.Errorf("after the stream: %q, %v", got, err)
		}
	})
}

func TestAbortedStreamDoesNotLookWhole(t *testing.T) {
	overPlainAndTLS(t, setup{Handler: streaming(func(stream *http1.Stream) error {
		_, _ = stream.Send([]byte("part"))
		return errors.New("aborted")
	})}, func(t *testing.T, s *server) {
		if got, err := s.send(getStream).body(); got != "part" || !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("got %q, %v", got, err)
		}
	})
}

func TestClientThatIsCutWhileBehindCannotDrainTheSocket(t *testing.T) {
	filled := make(chan int, 1)
	for name, end := range map[string]func(*http1.Stream) error{
		"too slow": (*http1.Stream).Flush,
		"aborted":  func(*http1.Stream) error { return errors.New("denied") },
	} {
		t.Run(name, func(t *testing.T) {
			overPlainAndTLS(t, setup{WriteTimeout: 50 * time.Millisecond, Handler: streaming(func(stream *http1.Stream) (err error) {
				pieces := 0
				for err == nil {
					more, _ := fill(stream)
					pieces, err = pieces+more, end(stream)
				}
				filled <- pieces
				return err
			})}, func(t *testing.T, s *server) {
				c := s.send(getStream)
				sent := <-filled * len(piece(0))
				testkit.Eventually(t, "the connection is cut", func() bool { return s.Connections() == 0 })
				if got, err := c.body(); !errors.Is(err, syscall.ECONNRESET) {
					t.Errorf("read %d of %d bytes after the cut: %v", len(got), sent, err)
				}
			})
		})
	}
}

func TestUnfinishedRequestTimesOut(t *testing.T) {
	s := start(t, setup{Handler: echo, Connections: 3, RequestTimeout: 300 * time.Millisecond})
	for c, want := range map[*client]string{
		s.send(""):                   "",
		s.send("GET / HTTP/1.1\r\n"): "bad header",
		s.send(get + "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 1\r\n\r\n"): "/next=|bad body",
	} {
		if got := c.bodies(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
		if _, err := c.in.ReadByte(); !errors.Is(err, io.EOF) {
			t.Errorf("after %q: %v", want, err)
		}
	}
}

func TestStopClosesIdleConnectionsAndWaitsForOthers(t *testing.T) {
	entered, release := make(chan struct{}), make(chan struct{})
	s := start(t, setup{Connections: 2, Handler: func(r *http1.Request) {
		if echo(r); string(r.Header.RequestURI()) == "/slow" {
			_ = r.Conn.Visitor.Leave()
			close(entered)
			<-release
		}
	}})
	idle := s.send(get)
	testkit.Must(idle.body())
	busy := s.send("GET /slow HTTP/1.1\r\nHost: a\r\n\r\n")
	<-entered

	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	if err := s.Stop(ctx); err == nil {
		t.Error("Stop did not wait")
	}
	if _, err := idle.in.ReadByte(); !errors.Is(err, io.EOF) {
		t.Errorf("the idle connection: %v", err)
	}
	close(release)
	if got := busy.bodies(); got != "/slow=" {
		t.Errorf("the busy connection got %q", got)
	}
}

func TestServingOutlastsAFailedAccept(t *testing.T) {
	s := start(t, setup{Handler: echo}, syscall.EMFILE, syscall.ENOMEM, syscall.EPROTO, syscall.EHOSTUNREACH)
	c := s.send(get)
	_ = c.SetDeadline(time.Now().Add(5 * time.Second))
	if got, err := c.body(); got != "/next=" {
		t.Errorf("got %q, %v", got, err)
	}
}
