package main

import (
	"regexp"
	"strings"
	"testing"
)

const firstOrder = `{"message":{"role":"ROLE_USER","messageId":"order-1"}}`

// showsOrder requires an answer about one task, whose one message has the caller's own ID.
func (c customer) showsOrder(task, request, body string, headers ...string) {
	c.t.Helper()
	got := c.ask(request, body, headers...)
	if ids := regexp.MustCompile(`"messageId":"([^"]*)"`).FindAllStringSubmatch(got, -1); len(ids) != 1 || ids[0][1] != "order-1" || !strings.Contains(got, `"id":"`+task+`"`) {
		c.t.Errorf("%s for %s: got %s", request, task, got)
	}
}

func (b *branch) expectRuns(want int) {
	b.t.Helper()
	b.Lock()
	defer b.Unlock()
	if len(b.ran) != want {
		b.t.Errorf("the upstream ran %q", b.ran)
	}
}

func TestTwoAppsWithOneKeyOrMessageIDEachHaveTheirOwn(t *testing.T) {
	t.Parallel()
	b := newBranch(t)
	apps, keyed := []customer{b.customer(), b.addRival()}, []string{"Idempotency-Key", "order-1"}
	seen := map[string]bool{}
	for range 2 {
		gateway := b.serve()
		for i, task := range []string{"t0", "t1"} {
			apps[i].showsOrder(task, "POST /a2a/message:"+[]string{"send", "stream"}[i], firstOrder, keyed...)
			apps[i].showsOrder(task, "POST /a2a/message:send", strings.Replace(firstOrder, "order", `\u006frder`, 1)) // which only the upstream knows for a retry
			apps[i].showsOrder(task, "GET /a2a/tasks/"+task, "")
			apps[i].showsOrder(task, "POST /a2a/tasks/"+task+":cancel", "")
			seen[apps[i].ask("POST /http/pay", "", keyed...)], seen[apps[i].ask("GET /http/pay", "", keyed...)] = true, true
		}
		apps[1].showsOrder("t1", "GET /a2a/tasks", "")
		gateway.kill()
	}
	if b.expectRuns(2); len(seen) != 2 || seen[`200 {"key":"order-1"}`] {
		t.Errorf("the upstream saw %v", seen)
	}
}

// The release exported the ledger after it had sent order-1 without a key and order-2 with one. It is never made again.
func TestARetryAcrossTheUpgradeIsNotRunTwice(t *testing.T) {
	t.Parallel()
	b := newBranch(t)
	b.locked(func() { b.ran = []string{"order-1", "order-2"} })
	b.write("bank/ledger.key", "000102030405060708090a0b0c0d0e0f")
	b.edit("gateway.yaml", "retention: 7d", "retention: 30000d\n  owner_retention: 30000d\n  idempotency_retention: 30000d")
	b.ledger(0, "", "import", "testdata/ledger-1-bare-ids.zst")
	c, rival := b.customer(), b.addRival()
	for range 2 {
		gateway := b.serve()
		c.showsOrder("t0", "POST /a2a/message:send", firstOrder)
		c.gets(`200 .*"id":"t1"`, "POST /a2a/message:send", strings.Replace(firstOrder, "order-1", "order-2", 1), "Idempotency-Key", "k")
		rival.showsOrder("t2", "POST /a2a/message:send", firstOrder)
		gateway.kill()
	}
	b.expectRuns(3)
	b.serve()
	c.gets("200 ", "POST /a2a/message:send", `{"message":{"messageId":"order-3","contextId":"c0"}}`)
	if b.Lock(); b.context != "c0" {
		t.Errorf("the release's context became %s", b.context)
	}
	b.Unlock()
}
