package main

import (
	"encoding/pem"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

// removeRoute takes a route's whole entry out of the config.
func (s *setup) removeRoute(firstLine string) {
	s.edit("gateway.yaml", regexp.MustCompile(firstLine+`(    .*\n)*`).FindString(s.read("gateway.yaml")), "")
}

func TestRunningTasksAreDecidedAgain(t *testing.T) {
	t.Parallel()
	b := newBoundBranch(t)
	b.edit("gateway.yaml", "cedar: policy.cedar", "cedar: policy.cedar\n  recheck_interval: 1h")
	gateway, c := b.serve(), b.customer()
	c.begins(`{"task":"of-customer","customer":"C1"}`)
	c.begins(`{"task":"of-amount","amount":70}`)
	c.begins(`{"task":"of-route","amount":1}`)
	for _, call := range [][2]string{
		{"search", `{"task":"tool-of-customer","customer":"C1"}`}, {"pay", `{"task":"tool-of-amount","amount":70}`},
		{"pay", `{"task":"tool-of-class","amount":1}`}, {"statement", `{"task":"tool-of-route","account":"A"}`}, {"other", `{"task":"tool-revoked"}`},
	} {
		c.calls("200 .*working", call[0], call[1])
	}
	var seen int
	cancels := func(tasks ...string) {
		t.Helper()
		gateway.reload(t, reloaded)
		b.awaitCancelled(gateway, &seen, tasks...)
	}
	b.revoke(0, "", "--tool", "other")
	b.awaitCancelled(gateway, &seen, "tool-revoked")
	b.forbid("Customer", `resource.id == "C1"`)
	cancels("of-customer", "tool-of-customer")
	b.forbid("Amount", "resource.hundredths > 5000")
	cancels("of-amount", "tool-of-amount")
	b.edit("tools.yaml", "impact: intent", "impact: L3")
	b.edit("gateway.yaml", a2aRoute, a2aRoute+"    class: {level: A2, impact: L3}\n")
	cancels("tool-of-class", "of-route")
	b.removeRoute(mcpRoute)
	cancels("tool-of-route")
}

func TestTasksAreCancelledThoughTheirRoutesWentWhileNoGatewayRan(t *testing.T) {
	t.Parallel()
	b := newBranch(t)
	secure := httptest.NewTLSServer(b)
	t.Cleanup(secure.Close)
	b.write("upstream.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw})))
	b.edit("gateway.yaml", b.upstream+`/a2a/"`, secure.URL+"/a2a/\"\n    tls: {ca: upstream.pem}")
	gateway, c := b.serve(), b.customer()
	c.begins(`{"task":"of-agent"}`)
	c.calls("200 .*working", "slow", `{"task":"of-tool"}`)
	gateway.kill()

	b.removeRoute(a2aRoute)
	b.removeRoute(mcpRoute)
	b.edit("gateway.yaml", "\nroutes:", "\nroutes:\n  - {path: /mcp, kind: http, methods: [GET], upstream: "+b.upstream+"/other}")
	succeed(t, os.Rename(b.path("upstream.pem"), b.path("aside.pem")))
	gateway = b.serve()
	var seen int
	b.awaitCancelled(gateway, &seen, "of-tool")
	gateway.stderr.Await(t, "the former route /a2a/.tls.ca")
	matches(t, b.ledger(0, "", "reconciling"), `/a2a/ +of-agent`)

	gateway.kill()
	succeed(t, os.Rename(b.path("aside.pem"), b.path("upstream.pem")))
	b.awaitCancelled(b.serve(), &seen, "of-agent")
	matches(t, b.ledger(0, "", "reconciling", "--json"), `^$`)
}

func TestACancellationOutlastsAnOutageOfTheStoreAndARestart(t *testing.T) {
	t.Parallel()
	b, redis := newBranch(t), testkit.StartRedis(t, testkit.Durable)
	b.edit("gateway.yaml", "state_dir: state", "redis: {addresses: ['"+redis.Address+"']}")
	b.locked(func() { b.stubborn = true })
	o := b.operate("--first-start")
	b.customer().begins(`{"task":"of-agent"}`)
	b.customer().calls("200 .*working", "slow", `{"task":"of-tool"}`)

	redis.Kill()
	before := b.read("gateway.yaml")
	b.removeRoute(a2aRoute)
	b.removeRoute(mcpRoute)
	o.reload(reloaded)
	o.stderr.Await(t, "ALERT: a task's authority was withdrawn, and the ledger cannot note")
	time.Sleep(6 * time.Second) // longer than any one attempt persists
	o.awaitMetrics("cancellations_pending 2")
	redis.Start()
	testkit.Eventually(t, "both are marked", func() bool { return strings.Count(b.ledger(0, "", "reconciling"), " of-") == 2 })

	o.kill()
	b.write("gateway.yaml", before) // which takes no cancellation back
	b.locked(func() { b.stubborn = false })
	b.awaitCancelled(b.serve(), new(int), "of-agent", "of-tool")
}
