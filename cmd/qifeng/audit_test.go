package main

import (
	"encoding/json"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/state/audit"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

// audit runs a command, and returns its standard output.
func (s *setup) audit(code int, says string, args ...string) string {
	s.t.Helper()
	return launch(s.t, append([]string{"audit", args[0], "-c", s.path("gateway.yaml")}, args[1:]...)...).expectExit(s.t, code, says).stdout.String()
}

func (s *setup) awaitSealed(calls int) {
	s.t.Helper()
	source := testkit.Must(auditFlags{Config: s.path("gateway.yaml")}.log(new(testkit.Log).Logger()).Open(s.t.Context()))
	testkit.Eventually(s.t, "the calls are sealed", func() bool {
		var ended, unsealed int
		report := testkit.Must(source.Search(audit.Query{}, func(r *audit.Record) error {
			if !r.Ended.IsZero() {
				ended++
			}
			return nil
		}))
		for _, chain := range report.Chains {
			unsealed += chain.Unsealed
		}
		return ended >= calls && unsealed == 0
	})
}

func TestAuditBesideTwoGatewaysAndOnAnExport(t *testing.T) {
	t.Parallel()
	s := initialise(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	s.edit("gateway.yaml", "# retention: 1825d", "seal_interval: 20ms")
	for _, address := range s.serveTwoOnRedis() {
		testbed.Dial(t, address).Send(testbed.Sign(s.partner, "GET", "/http/whole", "").Wire())
	}
	s.send(testbed.Sign(s.partner, "POST", "/mcp", testbed.MCP(1, "tools/call", `{"name":"a\u001b[2J\nb"}`), "Mcp-Name", "=?base64?YRtbMkoKYg==?="))
	s.awaitSealed(3)
	s.audit(0, "in 2 chains", "verify")
	matches(t, s.audit(0, "", "search", "--since", "1h"), `tools/call a\\u001b\[2J\\u000ab `)
	export, checkpoint := s.path("export, all.jsonl"), s.path("checkpoint")
	s.audit(0, "", "export", export)
	s.audit(0, "", "export", "--checkpoint", checkpoint)
	s.audit(1, "never overwritten", "export", export)

	offline := func(code int, says string, args ...string) string {
		t.Helper()
		return launch(t, append([]string{"audit", args[0], "--key", s.path("bank/sign.pub.pem"), export}, args[1:]...)...).expectExit(t, code, says).stdout.String()
	}
	offline(0, "intact", "verify", "--checkpoint", checkpoint)
	matches(t, offline(0, "", "search", "--resource", "/http/whole", "--recipients", "--json"), `^\{"app":"demo-partner",.*"received":2,"unknown":0,.*\}\n$`)

	whole := string(testkit.Must(os.ReadFile(export)))
	s.write(filepath.Base(export), strings.Replace(whole, "/http/whole", "/http/other", 1))
	offline(1, "was altered", "verify")
	matches(t, offline(1, "was altered", "search"), "/http/other")
	s.write(filepath.Base(export), whole[:len(whole)-10])
	offline(3, "has had no seal", "verify")

	succeed(t, os.RemoveAll(testkit.Must(filepath.Glob(s.path("audit/*")))[0]))
	s.audit(1, "is in the checkpoint", "verify", "--checkpoint", checkpoint)
}

func TestAuditHasEveryForwardedCallAfterAKill(t *testing.T) {
	t.Parallel()
	upstream := newTicker()
	s := initialise(t, upstream)
	for range 3 {
		gateway, before := s.serve(), upstream.calls.Load()
		var clients sync.WaitGroup
		for range 8 {
			clients.Go(func() {
				for {
					conn, err := net.DialTimeout("tcp", s.gateway, time.Second)
					if err != nil {
						return
					}
					_, _ = io.WriteString(conn, testbed.Sign(s.partner, "GET", "/http/whole", "").Wire())
					_, _ = conn.Read(make([]byte, 1))
					_ = conn.Close()
				}
			})
		}
		testkit.Eventually(t, "it is busy", func() bool { return upstream.calls.Load() > before+30 })
		gateway.kill()
		clients.Wait()
	}
	s.audit(3, "has had no seal", "verify", "--max-unsealed", "0s")

	gateway := s.serve()
	testkit.Eventually(t, "it serves", func() bool { return s.status() == 200 })
	_ = gateway.Process.Signal(syscall.SIGTERM)
	gateway.expectExit(t, 0, "")
	var chain audit.Chain
	succeed(t, json.Unmarshal([]byte(s.audit(0, "in 1 chain\n", "verify", "--json", "--max-unsealed", "0s")), &chain))
	allowed := strings.Count(s.audit(0, "", "search", "--json"), `"decision":"allow"`)
	if crashes := strings.Count(strings.Join(chain.Notes, ""), "not stopped cleanly"); crashes != 3 || int64(allowed) < upstream.calls.Load() {
		t.Errorf("the upstream had %d calls, and the log has %d, in %+v", upstream.calls.Load(), allowed, chain)
	}
}

func TestAuditGoesOnWhileTheSimulatedDeviceIsDown(t *testing.T) {
	t.Parallel()
	s := initialise(t, newTicker())
	device := s.simulate(t.TempDir(), "bank/sign.key.pem")
	s.sealWith(device)
	s.edit("gateway.yaml", "# retention: 1825d", "seal_interval: 20ms")
	gateway := s.serve()
	launch(t, "hsm", "fault", device.dir, "vanish").expectExit(t, 0, "")
	testkit.Eventually(t, "calls are refused", func() bool { return s.status() == 503 })
	gateway.stderr.Await(t, "the audit log goes on unsealed")
	s.audit(3, "has had no seal", "verify", "--max-unsealed", "0s")
	launch(t, "hsm", "fault", device.dir, "recover").expectExit(t, 0, "")
	s.awaitSealed(0)
}

func TestAuditCatchesSlips(t *testing.T) {
	t.Parallel()
	s := initialise(t, newTicker())
	launch(t, "audit", "verify", s.dir).expectExit(t, 2, "or else --key")
	s.audit(2, "there is no audit log in", "verify", s.dir)
	s.audit(2, "it is empty", "search", "--subject", "")
	s.audit(2, "hex digits", "search", "--definition", "v2")
	s.audit(2, "is not a date", "search", "--since", "yesterday")
	s.audit(2, "the start of that day", "search", "--since", "2027-01-31", "--until", "2027-01-31")
	s.write("audit", "a file")
	launch(t, "serve", "-c", s.path("gateway.yaml")).expectExit(t, 1, "cannot be written")
}
