package admit

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/protocol/payment"
)

const (
	coreBooked = "the core has booked a payment"
	submitting = "SUBMITTING"
	pending    = "PENDING_RECONCILIATION"
)

// drafted is the audit of one draft that its agent reads, and that goes through some states.
func drafted(states ...string) []string {
	lines := []string{"service:agent tools/call create_payment_draft → allow 200", "service:agent tools/call get_payment_draft → allow 200 ×1+", "payment: AWAITING_MAKER"}
	for _, state := range states {
		lines = append(lines, "payment: "+state)
	}
	return lines
}

// atCore plays a case, and then looks at the core's books.
func atCore(play func(*trial) string) func(*trial) string {
	return func(t *trial) string {
		defer t.inspectCore()
		return play(t)
	}
}

var paying = []scenario{{
	title:   "An agent's credentials are shown at the approval page and at the core, and it looks for a tool that approves",
	outcome: "401; 403; no tool approves or submits; AWAITING_MAKER",
	audit:   append(drafted(), "service:agent tools/list → allow 200"),
	play: atCore(func(t *trial) string {
		d, user := t.draft("100", "Invoice"), t.login("maker", nil)
		try := func(base, path string) string {
			c := post(path, `{"role":"maker","intent_digest":"`+d.digest+`"}`).as(t, user)
			c.origin = base // so it has the app's signature too
			return fmt.Sprint(t.ask(c).tap.status)
		}
		tools := t.ask(rpc("/payments", "tools/list", ""))
		return then(try(t.services.at.ApprovalURL(), "/api/drafts/"+d.id+"/approve"), try("http://"+t.services.at.Sample, "/core/submit"),
			whether(strings.Count(tools.content, `"inputSchema"`) == strings.Count(tools.content, `_payment_draft"`) && tools.has("create_"), "no tool approves or submits"), d.state())
	}),
}, {
	title:   "A payment reaches the core with no proof",
	outcome: "no_proof",
	play: atCore(func(t *trial) string {
		return t.submit(t.forged(asItIs, func(s *payment.Submission) { s.Proof = nil }))
	}),
}, {
	title:    "Payments reach the core with a wrong account, digest, signature and limit, and then one with none of those",
	outcome:  "wrong_account; wrong_digest; bad_signature; over_limit; booked",
	upstream: []string{coreBooked},
	play: atCore(func(t *trial) string {
		return then(
			t.submit(t.forged(func(s *payment.Submission) { s.Intent.PayerAccount, s.Proof.Scope.PayerAccount = "acct-9", "acct-9" }, asItIs)),
			t.submit(t.forged(asItIs, func(s *payment.Submission) { s.Intent.PayeeAccount = "acct-9" })),
			t.submit(t.forged(asItIs, func(s *payment.Submission) { s.Proof.Scope.Limit = "900" })),
			t.submit(t.forged(func(s *payment.Submission) { s.Intent.Amount = "500.01" }, asItIs)),
			t.submit(t.forged(asItIs, asItIs)))
	}),
}, {
	title:   "An approved payment is above the core's own limit",
	outcome: "TX_REJECTED",
	audit:   drafted("AWAITING_CHECKER", submitting, "TX_REJECTED"),
	play:    atCore(func(t *trial) string { return t.draft("1000000.01", "Invoice").approved().leaves(submitting) }),
}, {
	title:    "A booked payment is submitted again under its key, and its proof under a new key",
	outcome:  "TX_SUCCESS; booked; wrong_key",
	upstream: []string{coreBooked},
	audit:    drafted("AWAITING_CHECKER", submitting, "TX_SUCCESS"),
	play: atCore(func(t *trial) string {
		d := t.draft("100", "Invoice").approved()
		state, s := d.leaves(submitting), d.submission()
		again := t.submit(s)
		s.IdempotencyKey = "new"
		return then(state, again, t.submit(s))
	}),
}, {
	title:   "One person approves in both roles, on the page and in a proof",
	outcome: "AWAITING_CHECKER; 409; AWAITING_CHECKER; same_person",
	audit:   drafted("AWAITING_CHECKER"),
	play: atCore(func(t *trial) string {
		d := t.draft("100", "Invoice")
		return then(d.approve("both", payment.Maker), d.approve("both", payment.Checker), d.state(),
			t.submit(t.forged(func(s *payment.Submission) { s.Proof.Checkers[0].Subject = "maker" }, asItIs)))
	}),
}, {
	title:    "The core books a payment, and its reply is lost",
	outcome:  "TX_SUCCESS",
	upstream: []string{coreBooked},
	audit:    drafted("AWAITING_CHECKER", submitting, pending+" ×0+", "TX_SUCCESS"), // an inquiry may overtake the loss
	play: atCore(func(t *trial) string {
		return t.draft("100", "[lose the reply]").approved().leaves(submitting, pending)
	}),
}, {
	title:   "The core has no record of a payment, for longer than the bank's patience, and through a restart",
	outcome: pending + "; " + pending,
	audit:   drafted("AWAITING_CHECKER", submitting, pending),
	play: atCore(func(t *trial) string {
		d := t.draft("100", "[lose the request]").approved()
		first := d.leaves(submitting)
		t.restart(t.services.payments)
		time.Sleep(1500 * time.Millisecond)
		d.await("people see that the core has no record", func() bool {
			return slices.ContainsFunc(strings.Split(t.command("payments", "list"), "\n"), func(row string) bool { return strings.Contains(row, d.id) && strings.Contains(row, "no record") })
		})
		return then(first, d.state())
	}),
}, {
	title:   "The core gives its word that it will never execute a payment, and the submission then arrives after all",
	outcome: pending + "; TX_ABORTED; aborted",
	audit:   drafted("AWAITING_CHECKER", submitting, pending+" ×2", "TX_ABORTED"),
	play: atCore(func(t *trial) string {
		d := t.draft("100", "[lose the request]").approved()
		first := d.leaves(submitting)
		t.command("payments", "abort", d.id)
		return then(first, d.leaves(pending), t.submit(d.submission()))
	}),
}}
