package main

import (
	"crypto/tls"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/dev/devca"
	"github.com/qifeng-gateway/qifeng/internal/files/keyfile"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

const reloaded = "the config was reloaded"

// reload sends SIGHUP, and requires a text in what is logged by the end of the attempt.
func (p *process) reload(t *testing.T, says string) {
	t.Helper()
	before := len(p.stderr.String())
	succeed(t, p.Process.Signal(syscall.SIGHUP))
	testkit.Eventually(t, "the reload ends", func() bool { return strings.Contains(p.stderr.String()[before:], " reloaded") })
	if log := p.stderr.String()[before:]; !strings.Contains(log, says) {
		t.Fatalf("the log lacks %q:\n%s", says, log)
	}
}

func TestReloadsDropNoStream(t *testing.T) {
	upstream := newTicker()
	s := initialise(t, upstream)
	succeed(t, keyfile.Generate(s.path("bank/next")))
	old, next := s.simulate(t.TempDir(), "bank/sign.key.pem"), s.simulate(t.TempDir(), "bank/next.key.pem")
	s.sealWith(old)
	s.edit("gateway.yaml", "cedar: policy.cedar", "cedar: policy.cedar\n  recheck_interval: 200ms")
	s.edit("adapter.yaml", "bank_keys:\n", "bank_keys:\n  - public_key: bank/next.pub.pem\n")
	gateway, _ := s.serve(), s.serveAdapter()
	wait := s.follow(5)
	added := func() int { return s.send(testbed.Sign(s.partner, "GET", "/added/whole", "")).StatusCode }

	s.edit("gateway.yaml", "routes:\n", "routes:\n  - {path: /added/, kind: http, methods: [GET], upstream: "+s.upstream+"/http/}\n")
	good := string(testkit.Must(os.ReadFile(s.path("gateway.yaml"))))
	for _, c := range []struct{ old, bad, says string }{
		{"kind: a2a", "kind: a3a", "routes[2].kind"},
		{"event: 16MiB", "event: 1MiB", "it takes a restart to change limits.event"},
		{"retention: 7d", "retention: 8d", "it takes a restart to change ledger.retention"},
		{"public_key: bank/sign.pub.pem", "public_key: bank/next.pub.pem", "hsm-1"},
		{"public_key: bank/sign.pub.pem", "public_key: bank/sign.pub.pem\n      not_after: 2020-01-01T00:00:00Z", "no signing key is valid now"},
	} {
		s.edit("gateway.yaml", c.old, c.bad)
		if gateway.reload(t, c.says); added() != 404 || s.status() != 200 {
			t.Errorf("%s: the old config is not in force", c.bad)
		}
		s.write("gateway.yaml", good)
	}
	pinFile := filepath.Join(old.dir, "pin")
	pin := testkit.Must(os.ReadFile(pinFile))
	for range 4 { // more tries than would lock the token
		succeed(t, os.WriteFile(pinFile, []byte("mistyped"), 0o600))
		gateway.reload(t, "it takes a restart to change the PIN")
	}
	succeed(t, os.WriteFile(pinFile, pin, 0o600))
	launch(t, "hsm", "fault", old.dir, "log-out").expectExit(t, 0, "")
	if s.status() != 200 {
		t.Error("the old PIN does not log in again")
	}
	opened := strings.Count(gateway.stderr.String(), "is simulated")
	if gateway.reload(t, reloaded); added() != 200 || strings.Count(gateway.stderr.String(), "is simulated") != opened {
		t.Errorf("the route is missing, or an unchanged device was opened again:\n%s", &gateway.stderr)
	}

	s.edit("gateway.yaml", "bank/sign.pub.pem\n      devices:\n"+old.devices(), "bank/next.pub.pem\n      devices:\n"+next.devices())
	gateway.reload(t, reloaded)
	if old.kill(); s.status() != 200 {
		t.Error("the new key does not seal")
	}
	close(upstream.stop)
	wait()
}

func TestReloadTakesANewPINOnceTheOldIsRefused(t *testing.T) {
	s := initialise(t, newTicker())
	device := s.simulate(t.TempDir(), "bank/sign.key.pem")
	s.sealWith(device)
	gateway := s.serve()
	device.kill()
	succeed(t, os.WriteFile(filepath.Join(device.dir, "pin"), []byte("a new one"), 0o600))
	s.simulate(device.dir, "bank/sign.key.pem")
	gateway.stderr.Await(t, "the PIN is refused")
	if gateway.reload(t, reloaded); s.status() != 200 {
		t.Errorf("the device stays out:\n%s", &gateway.stderr)
	}
}

func TestReloadHoldsOpenStreamsToTheNewConfig(t *testing.T) {
	s := initialise(t, newTicker())
	succeed(t, keyfile.Generate(s.path("partner/next")))
	s.edit("gateway.yaml", "cedar: policy.cedar", "cedar: policy.cedar\n  recheck_interval: 200ms")
	gateway := s.serve()
	for _, c := range []struct {
		file, old, changed string
		reason             envelope.Reason
		then               int
	}{
		{"policy.cedar", `, Action::"request"]`, "]", envelope.ReasonDenied, 403},
		{"gateway.yaml", "id: demo-partner", "id: another", envelope.ReasonDenied, 401},
		{"gateway.yaml", "partner/sign.pub.pem", "partner/next.pub.pem", envelope.ReasonExpired, 401},
		{"gateway.yaml", `operations: ["*"]`, `operations: ["/mcp tools/list"]`, envelope.ReasonExpired, 403},
	} {
		request := testbed.Sign(s.partner, "GET", "/http/silent", "")
		stream := testbed.Verifier(s.partner, request.SignedRequest).Stream(s.send(request).Body)
		testkit.Must(stream.Next())
		before := string(testkit.Must(os.ReadFile(s.path(c.file))))
		s.edit(c.file, c.old, c.changed)
		gateway.reload(t, reloaded)
		_, err := stream.Next()
		if end, ended := errors.AsType[*envelope.EndError](err); !ended || end.Reason != c.reason || s.status() != c.then {
			t.Errorf("%s: the stream got %v, and a call %d", c.changed, err, s.status())
		}
		s.write(c.file, before)
		gateway.reload(t, reloaded)
	}
}

func TestReloadReplacesTheCertificate(t *testing.T) {
	upstream := newTicker()
	s := initialise(t, upstream)
	first, second := devca.New("first"), devca.New("second")
	succeed(t, first.Server("127.0.0.1").Write(s.path("first")))
	succeed(t, second.Server("127.0.0.1").Write(s.path("second")))
	const section = "channel: {tls: {certificate: first.pem, private_key: first.key.pem}}\n"
	s.edit("gateway.yaml", "routes:\n", section+"routes:\n")
	gateway := s.serve()
	open := func(partner *config.Adapter, ca *devca.CA) *envelope.StreamReader {
		request := testbed.Sign(partner, "GET", "/http/ticks", "")
		call := testkit.Must(http.NewRequest("GET", "https://"+s.gateway+"/http/ticks", nil))
		for name, value := range request.Header {
			call.Header.Set(name, value)
		}
		response := testkit.Must((&http.Transport{TLSClientConfig: &tls.Config{RootCAs: ca.Pool()}}).RoundTrip(call))
		return testbed.Verifier(partner, request.SignedRequest).Stream(response.Body)
	}

	streams := []*envelope.StreamReader{open(s.partner, first)}
	s.edit("gateway.yaml", section, "")
	gateway.reload(t, "whether the listener speaks TLS")
	s.edit("gateway.yaml", "routes:\n", strings.ReplaceAll(section, "first", "second")+"routes:\n")
	gateway.reload(t, reloaded)
	streams = append(streams, open(s.partner, second))
	close(upstream.stop)
	for _, stream := range streams {
		var err error
		for err == nil {
			_, err = stream.Next()
		}
		if !errors.Is(err, io.EOF) {
			t.Error(err)
		}
	}
}
