package main

import (
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/files/keyfile"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

// throughAdapter returns the status and the body of a GET.
func (s *setup) throughAdapter(path string) (int, string) {
	response := testkit.Must(http.Get("http://" + s.adapter + path))
	defer func() { _ = response.Body.Close() }()
	return response.StatusCode, string(testkit.Must(io.ReadAll(response.Body)))
}

func (s *setup) expectThroughAdapter(status int, says string) {
	s.t.Helper()
	if got, body := s.throughAdapter("/http/whole"); got != status || !strings.Contains(body, says) {
		s.t.Fatalf("got %d %s, want %d %s", got, body, status, says)
	}
}

// keepCalling makes calls through the adapter, none of which may fail, until its result is called.
func (s *setup) keepCalling() (stop func()) {
	var stopped atomic.Bool
	var calling sync.WaitGroup
	for range 2 {
		calling.Go(func() {
			for ; !stopped.Load(); time.Sleep(5 * time.Millisecond) {
				if status, body := s.throughAdapter("/http/whole"); status != 200 {
					s.t.Errorf("a call got %d %s", status, body)
					return
				}
			}
		})
	}
	stop = func() {
		stopped.Store(true)
		calling.Wait()
	}
	s.t.Cleanup(stop)
	return stop
}

func (s *setup) newKey(stem string) (id string) {
	s.t.Helper()
	succeed(s.t, keyfile.Generate(s.path(stem)))
	return testkit.Must(keyfile.Public(s.path(stem + ".pub.pem"))).ID().String()
}

func instant(in time.Duration) string { return time.Now().Add(in).UTC().Format(time.RFC3339) }

const firstBankKey = "    - private_key: bank/sign.key.pem\n"

func TestAnAdapterFollowsTheBanksKeysUnderLoadAndKeepsThemForEvidence(t *testing.T) {
	t.Parallel()
	upstream := newTicker()
	s := initialise(t, upstream)
	s.write("adapter.yaml", s.read("adapter.yaml")+"\nevidence: {dir: evidence}\n")
	s.newKey("bank/second")
	third := s.newKey("bank/third")
	gateway, adapter := s.serve(), s.serveAdapter()
	awaitStreams, stopCalling := s.follow(3), s.keepCalling()

	// With no notice, so that open streams meet a key that the adapter has never seen.
	second := "    - {private_key: bank/second.key.pem, not_before: " + instant(-time.Minute) + "}\n"
	s.edit("gateway.yaml", firstBankKey, firstBankKey+second)
	gateway.reload(t, reloaded)
	s.expectThroughAdapter(200, "")
	s.edit("gateway.yaml", firstBankKey, "    - {private_key: bank/third.key.pem, not_before: "+instant(0)+"}\n")
	gateway.reload(t, reloaded)
	adapter.stderr.Await(t, "key="+third)
	stopCalling()
	close(upstream.stop)
	awaitStreams()
	if strings.Contains(adapter.stderr.String(), "ALERT") {
		t.Error(&adapter.stderr)
	}

	succeed(t, adapter.Process.Signal(os.Interrupt))
	adapter.expectExit(t, 0, "")
	succeed(t, os.Remove(s.path("partner/sign.key.pem"))) // which verifying does not need
	s.run(0, "", "verify", "--keys", s.path("adapter.yaml"), s.path("evidence"))
	s.run(1, "", "verify", "--key", s.path("bank/sign.pub.pem"), s.path("evidence"))
}

func TestAnAdapterThatWasOfflineFollowsOnlyWhereThatIsSafe(t *testing.T) {
	t.Parallel()
	s := initialise(t, newTicker())
	s.newKey("bank/second")
	s.newKey("bank/third")
	s.newKey("bank/stranger")
	original := s.read("adapter.yaml")
	second, third := "    - {private_key: bank/second.key.pem, not_before: "+instant(-time.Minute)+"}\n", "    - {private_key: bank/third.key.pem, not_before: "+instant(0)+"}\n"
	s.edit("gateway.yaml", firstBankKey, firstBankKey+second)
	gateway := s.serve()
	s.edit("gateway.yaml", firstBankKey, third)
	gateway.reload(t, reloaded)
	gateway.kill()
	s.edit("gateway.yaml", second, "")
	gateway = s.serve() // with neither of the earlier keys

	const pin = "  - public_key: bank/sign.pub.pem\n"
	s.write("ended.yaml", strings.Replace(original, pin, pin+"    not_after: "+instant(-time.Second)+"\n", 1))
	s.write("pinned.yaml", original+"\nkey_set: {follow: false}\n")
	s.write("foreign.yaml", strings.Replace(original, "bank/sign.pub", "bank/stranger.pub", 1))
	for _, name := range []string{"ended", "pinned", "foreign"} {
		s.run(1, "untrusted_key", "call", "-c", s.path(name+".yaml"), "/http/whole")
	}
	s.check("adapter.yaml", 0, "ok +gateway: .* a new key, which the adapter will follow")
	if _, err := os.Stat(s.path("adapter.bank-keys.json")); err == nil {
		t.Error("check saved the keys")
	}
	adapter := s.serveAdapter()
	s.expectThroughAdapter(200, "")

	// The third key leaks. Its thief is played by a gateway that still has it.
	leaky := s.read("gateway.yaml")
	fourth := "    - {private_key: bank/fourth.key.pem, not_before: " + instant(time.Second) + "}\n"
	s.newKey("bank/fourth")
	s.edit("gateway.yaml", third, third+fourth)
	gateway.reload(t, reloaded)
	s.edit("gateway.yaml", "  batch_size:", "  withdrawn_keys: [bank/third.pub.pem]\n  batch_size:")
	gateway.reload(t, "is also in signing.keys")
	s.edit("gateway.yaml", third+fourth, "    - private_key: bank/fourth.key.pem\n")
	gateway.reload(t, reloaded)
	s.expectThroughAdapter(200, "")
	adapter.stderr.Await(t, "ALERT: the bank has withdrawn a key")

	gateway.kill()
	adapter.kill()
	s.write("gateway.yaml", leaky)
	s.serve()
	s.serveAdapter()
	s.expectThroughAdapter(502, "untrusted_key")
}
