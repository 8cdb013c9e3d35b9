package main

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/dev/devca"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/internal/transport/secure"
)

// A feed is an upstream whose streams are silent after their first event, or gush, or are cut. Anything else is echoed.
type feed struct{ open, gushed atomic.Int64 }

func (f *feed) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	kind, streams := strings.CutPrefix(r.URL.Path, "/http/stream/")
	if !streams {
		if !testbed.AnswerProbe(w, r) {
			_, _ = fmt.Fprintf(w, "%s %s %s", r.Proto, r.RequestURI, testkit.Must(io.ReadAll(r.Body)))
		}
		return
	}
	f.open.Add(1)
	defer f.open.Add(-1)
	w.Header().Set("Content-Type", "text/event-stream")
	_, err := io.WriteString(w, "data: first\n\n")
	if _ = http.NewResponseController(w).Flush(); kind == "cut" {
		panic(http.ErrAbortHandler)
	}
	for ; kind == "gush" && err == nil; f.gushed.Add(1) {
		_, err = fmt.Fprintf(w, "data: %010000d\n\n", 0)
	}
	<-r.Context().Done()
}

func (f *feed) awaitOpen(t *testing.T, streams int64) {
	t.Helper()
	testkit.Eventually(t, fmt.Sprint(streams, " streams are open upstream"), func() bool { return f.open.Load() == streams })
}

// openStream returns one whose first event has been read.
func (s *setup) openStream(kind string) io.ReadCloser {
	response := testkit.Must(http.Get("http://" + s.adapter + "/http/stream/" + kind))
	s.t.Cleanup(func() { _ = response.Body.Close() })
	if first, err := io.ReadAll(io.LimitReader(response.Body, 13)); string(first) != "data: first\n\n" {
		s.t.Errorf("a stream began with %q: %v", first, err)
	}
	return response.Body
}

// connectHTTP2 returns one connection of Go's own client.
func (s *setup) connectHTTP2(config *tls.Config) *http.ClientConn {
	conn := testkit.Must((&http.Transport{TLSClientConfig: config.Clone(), ForceAttemptHTTP2: true}).NewClientConn(s.t.Context(), "https", s.gateway))
	s.t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func (s *setup) signed(method, target, body string) *testbed.Request {
	partner := *s.partner
	partner.Gateway = s.gateway
	return testbed.Sign(&partner, method, target, body)
}

func (s *setup) sendOn(conn *http.ClientConn, signed *testbed.Request) *http.Response {
	request := testkit.Must(http.NewRequest(signed.Method, "https://"+s.gateway+signed.Target, strings.NewReader(signed.Body)))
	for name, value := range signed.Header {
		request.Header.Set(name, value)
	}
	response := testkit.Must(conn.RoundTrip(request))
	if s.t.Cleanup(func() { _ = response.Body.Close() }); response.ProtoMajor != 2 {
		s.t.Errorf("the answer came by %s", response.Proto)
	}
	return response
}

func walkHTTP2(r *reader) {
	r.need("curl")
	r.atTheBank("--tls")
	r.swap("127.0.0.1:8443", r.gateway)
	r.start("serve")
	r.enter("call", "USD/CNY")
	r.enter("curl", "HTTP/2 400.*not signed")
}

func TestCurlReachesTheGatewayByHTTP2(t *testing.T) {
	t.Parallel()
	_, err := exec.LookPath("curl")
	testkit.Need(t, "curl", err)
	s, key := initialise(t, new(feed), "--tls"), newAPIKey(t)
	s.edit("gateway.yaml", "        operations:", "        api_keys: [{sm3: '"+key.SM3+"'}]\n        operations:")
	s.edit("gateway.yaml", "    kind: http\n", "    kind: http\n"+opened)
	s.serve()
	curl := func(target string, args ...string) string {
		command := exec.Command("curl", append(args, "-si", "--http2", "--noproxy", "*", "--max-time", "20", "https://"+s.gateway+target,
			"--cacert", "bank/tls-ca.pem", "--cert", "partner/tls.pem", "--key", "partner/tls.key.pem")...)
		command.Dir = s.dir
		output, _ := command.Output()
		return fmt.Sprintf("%s\nexit %d", output, command.ProcessState.ExitCode())
	}
	signed, args := s.signed("POST", "/http/a%2cb?z=1&a=%41", "hello"), []string{"-d", "hello", "-H", "Accept:", "-H", "Content-Type:"}
	for name, value := range signed.Header {
		args = append(args, "-H", name+": "+value)
	}
	matches(t, curl(signed.Target, args...), `(?s)^HTTP/2 200.*bank-seal: .*HTTP/1.1 /http/a%2cb\?z=1&a=%41 hello\nexit 0`)
	matches(t, curl(signed.Target, args...), `(?s)^HTTP/2 4.*bank-error: replayed`)
	matches(t, curl("/http/a,b?z=1&a=%41", args...), `(?s)^HTTP/2 401.*bank-error: bad_signature`)
	matches(t, curl("/http/", "-H", "X: "+strings.Repeat("x", 33<<10)), `^HTTP/2 431`)

	large := "@" + s.write("large", strings.Repeat("x", 3<<20))
	matches(t, curl("/http/", "--data-binary", large), `(?s)^HTTP/2 401.*needs a valid API key`)
	stock := "Authorization: Bearer " + key.Key
	if got := curl("/http/", "-H", stock, "--data-binary", large); !strings.HasSuffix(got, " "+s.read("large")+"\nexit 0") {
		t.Errorf("a stock client got %.300s", got)
	}
	matches(t, curl("/http/stream/cut", "-H", stock), `exit (92|18)$`)
}

func TestAThousandStreamsShareFourConnections(t *testing.T) {
	t.Parallel()
	for flag, streams := range map[string]int64{"--tls": 1000, "--tlcp": 40} {
		t.Run(flag, func(t *testing.T) {
			t.Parallel()
			upstream := new(feed)
			s := initialise(t, upstream, flag)
			s.edit("gateway.yaml", "connections: 20000", "connections: 4")
			s.edit("adapter.yaml", "\nlisten: ", "\nevidence: {enabled: false}\nlisten: ")
			gateway, _ := s.operate(), s.serveAdapter()
			s.openStream("gush") // and its agent reads no more
			var burst sync.WaitGroup
			bodies := make([]io.ReadCloser, streams)
			for i := range bodies {
				burst.Go(func() { bodies[i] = s.openStream("silent") })
			}
			burst.Wait()
			testkit.Eventually(t, "the back-pressure reaches the upstream", func() bool {
				before := upstream.gushed.Load()
				time.Sleep(200 * time.Millisecond)
				return upstream.gushed.Load() == before
			})
			for _, body := range bodies[streams/2:] {
				_ = body.Close()
			}
			upstream.awaitOpen(t, 1+streams/2)
			gateway.awaitMetrics(fmt.Sprintf(`streams_ended_total\{.*"left".*\} %d`, streams/2))
			gateway.reload(reloaded)
			if _, err := io.CopyN(io.Discard, s.openStream("gush"), 1<<20); err != nil || upstream.open.Load() != 2+streams/2 {
				t.Errorf("%d streams are open: %v", upstream.open.Load(), err)
			}
		})
	}
}

func TestEachRequestOnAnHTTP2ConnectionIsJudgedAnew(t *testing.T) {
	t.Parallel()
	s, ca := initialise(t, new(feed)), devca.New("partners")
	agent := ca.Client("agent")
	succeed(t, ca.Server("127.0.0.1").Write(s.path("server")))
	s.write("ca.pem", string(ca.PEM()))
	s.write("ca.crl", string(ca.CRL(time.Now().Add(time.Hour))))
	s.edit("gateway.yaml", "dev: true", "dev: true\nchannel:\n  tls: {certificate: server.pem, private_key: server.key.pem}\n  clients: {ca: ca.pem, crls: [ca.crl], optional: true}")
	gateway := s.serve()
	conn := s.connectHTTP2(&tls.Config{RootCAs: ca.Pool(), Certificates: agent.TLS()})
	open, forged := s.sendOn(conn, s.signed("GET", "/http/stream/silent", "")), s.signed("POST", "/http/", "signed")
	forged.Body = "forged"
	if refusal := s.sendOn(conn, forged).Header.Get("Bank-Error"); refusal != "body_mismatch" || s.sendOn(conn, s.signed("GET", "/http/", "")).StatusCode != 200 {
		t.Errorf("the connection does not outlast %q", refusal)
	}
	s.write("ca.crl", string(ca.CRL(time.Now().Add(time.Hour), agent)))
	gateway.reload(t, reloaded)
	if status := s.sendOn(conn, s.signed("GET", "/http/", "")).StatusCode; status != 403 {
		t.Errorf("a revoked certificate got %d", status)
	}
	matches(t, string(testkit.Must(io.ReadAll(open.Body))), "bank.stream-")
}

func TestAStopSendsHTTP2ClientsAwayOnceTheyAreAnswered(t *testing.T) {
	t.Parallel()
	entered, release := make(chan struct{}), make(chan struct{})
	s := initialise(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !testbed.AnswerProbe(w, r) && r.URL.Path == "/http/slow" {
			close(entered)
			<-release
		}
	}), "--tls")
	gateway := s.serve()
	busy, idle := s.connectHTTP2(s.partner.TLS), s.connectHTTP2(s.partner.TLS)
	s.sendOn(idle, s.signed("GET", "/http/", ""))
	go func() {
		defer close(release)
		<-entered
		_ = gateway.Process.Signal(os.Interrupt)
		for busy.Available() > 0 || idle.Err() == nil {
			time.Sleep(time.Millisecond)
		}
	}()
	if status := s.sendOn(busy, s.signed("GET", "/http/slow", "")).StatusCode; status != 200 {
		t.Errorf("got %d", status)
	}
	if log := gateway.expectExit(t, 0, "").stderr.String(); strings.Contains(log, "are cancelled") {
		t.Error(log)
	}
}

func TestATerminatorIsNotOfferedHTTP2(t *testing.T) {
	t.Parallel()
	for flag, certificate := range map[string]string{"--tls": "tls", "--tlcp": "tlcp-sign"} {
		s := initialise(t, new(feed), flag)
		gateway, dialer := s.serve(), secure.Client{TLS: s.partner.TLS, TLCP: s.partner.TLCP}.Dialer("127.0.0.1", "h2", "http/1.1")
		agreed := func() string {
			conn, state, err := dialer.Handshake(t.Context(), testbed.Dial(t, s.gateway))
			succeed(t, err)
			_ = conn.Close()
			return state.ALPN
		}
		direct := agreed()
		s.edit("gateway.yaml", "  clients:\n", "  terminator: {certificates: [partner/"+certificate+".pem]}\n  clients:\n")
		if gateway.reload(t, reloaded); direct != "h2" || agreed() != "http/1.1" {
			t.Errorf("%s: a partner got %q, and a terminator %q", flag, direct, agreed())
		}
	}
}

func TestUpstreamsAreCalledByHTTP2(t *testing.T) {
	t.Parallel()
	for _, channel := range []string{"TLS", "TLCP", "none"} {
		upstream, connections := new(feed), new(atomic.Int64)
		server, setting := httptest.NewUnstartedServer(upstream), "http2: true"
		server.Config.ConnContext = func(ctx context.Context, _ net.Conn) context.Context {
			connections.Add(1)
			return ctx
		}
		s := initialise(t, http.NotFoundHandler())
		if server.EnableHTTP2 = channel == "TLS"; server.EnableHTTP2 {
			ca := devca.New("inside")
			server.TLS, setting = &tls.Config{Certificates: ca.Server("127.0.0.1").TLS()}, fmt.Sprintf("tls: {ca: %q}", s.write("inside.pem", string(ca.PEM())))
			server.StartTLS()
		} else {
			server.Config.Protocols = new(http.Protocols)
			server.Config.Protocols.SetUnencryptedHTTP2(true)
			if channel == "TLCP" {
				ca := devca.NewSM2("inside")
				config := ca.TLCP(ca.ServerPair("127.0.0.1"))
				config.NextProtos, setting = []string{"h2"}, fmt.Sprintf("tlcp: {ca: %q}", s.write("inside.pem", string(ca.PEM())))
				server.Listener = tlcpListener{server.Listener, config}
			}
			if server.Start(); channel == "TLCP" {
				server.URL = "https://" + server.Listener.Addr().String()
			}
		}
		t.Cleanup(func() { _ = server.Config.Close() })
		s.edit("gateway.yaml", s.upstream+`/http/"`, server.URL+"/http/\"\n    "+setting)
		gateway, _ := s.serve(), s.serveAdapter()
		kept, dropped := s.openStream("gush"), s.openStream("silent")
		matches(t, s.call(0, "", "/http/a%2cb?"), `HTTP/2.0 /http/a%2cb\?`)
		if _, err := io.ReadAll(s.openStream("cut")); err == nil || connections.Load() > 2 { // the app's, and the gateway's own
			t.Errorf("a cut stream ended with %v, and there are %d connections", err, connections.Load())
		}
		_ = dropped.Close()
		upstream.awaitOpen(t, 1)
		gateway.reload(t, reloaded)
		for lines, i := bufio.NewScanner(kept), 0; i < 4000; i++ { // more than all buffers hold
			if !lines.Scan() {
				t.Fatalf("the stream did not outlast the reload: %v", lines.Err())
			}
		}
	}
}
