package main

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/emmansun/gmsm/sm3"
	"github.com/gowebpki/jcs"

	"github.com/qifeng-gateway/qifeng/internal/protocol/payment"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

type payer struct{ mcpAgent }

func (b bankOfServices) payer() payer { return payer{b.connect("/payments/mcp")} }

func (p payer) draft(changed changes) reply {
	order := changes{"payer_account": "acct-1001", "payee_account": "6222021234567890128", "payee_name": "张三 13800138000", "amount": "1200.50", "currency": "CNY", "purpose": confided}
	maps.Copy(order, changed)
	maps.DeleteFunc(order, func(_ string, value any) bool { return value == nil })
	return p.use("create_payment_draft", order)
}

func (p payer) approve(draft reply, subject string, role payment.Role) string {
	state, err := testkit.Must(p.Approver(p.t.Context(), p.At.ApprovalURL(), subject)).Approve(p.t.Context(), draft.get("draft_id"), role, draft.get("intent_digest"))
	if err != nil {
		return err.Error()
	}
	return state
}

func (p payer) reaches(draft reply, state string, bookings int) {
	p.t.Helper()
	testkit.Eventually(p.t, "the draft is "+state, func() bool {
		return p.use("get_payment_draft", changes{"draft_id": draft.get("draft_id")}).get("state") == state
	})
	if booked := testkit.Must(p.Bookings(p.t.Context()))[draft.get("draft_id")]; len(booked) != bookings {
		p.t.Errorf("the core has %+v", booked)
	}
}

func TestAnAgentDraftsAndOnlyPeopleApprove(t *testing.T) {
	t.Parallel()
	b := newServices(t, "payments").edit("payment-tools.yaml}", "payment-tools.yaml, pins: pins.json, closed: true}")
	b.run("tools", "pin", "--route", "/payments/mcp")
	p := b.start().payer()
	matches(t, p.run("check"), `(?s)ok +services.payments.proof_key.*ok +route /payments/mcp`)
	var names []string
	for tool, err := range p.agent.Tools(t.Context(), nil) {
		succeed(t, err)
		names = append(names, tool.Name)
	}
	matches(t, fmt.Sprint(names), `^.create_payment_draft get_payment_draft withdraw_payment_draft.$`)

	for field, values := range map[string][]any{
		"amount": {nil, 12.5, "0", "-1", "1e3", "1.005", "1,200", " 1", "１２", ".5", "NaN"}, "currency": {"", "cny", "RMB", "XXX"}, "payee_name": {" ", "a\u202eb", "a\nb", "a\u200bb", "\ufe0f", "\u2800", "\u05f3 100 200", "a \u3000 b", strings.Repeat("长", 141)},
		"purpose": {"\x00", "Invoice \u0640 100 200", "a\u2066b", true}, "payee_account": {"a\tb", "账号"}, "payer_account": {"acct-2001"}, "draft_id": {"draft-" + strings.Repeat("A", 26)},
	} {
		for _, value := range values {
			p.draft(changes{field: value}).is(t, "refused .*"+field)
		}
	}
	p.draft(changes{"company": "other"}).is(t, "refused .*may have only the members")
	p.draft(changes{"amount": "5.5", "currency": "JPY"}).is(t, "refused amount")
	matches(t, p.run("payments", "list", "--state", "all", "--json"), "^$")

	p.draft(changes{"payee_name": "\u0634\u0631\u0643\u0629 21"}).is(t, "ok")
	first := p.draft(nil).is(t, `ok .*"company":"demo-company".*"payee_account":"6222021234567890128","payee_name":"张三 13800138000".*"state":"AWAITING_MAKER"`)
	var shown struct{ Intent json.RawMessage }
	succeed(t, json.Unmarshal([]byte(first[3:]), &shown))
	if digest := sm3.Sum(append([]byte("BANK-INTENT-v1\n"), testkit.Must(jcs.Transform(shown.Intent))...)); hex.EncodeToString(digest[:]) != first.get("intent_digest") || strings.Contains(string(first), "http") {
		t.Error(first)
	}
	id := first.get("draft_id")
	matches(t, p.approve(first, "checker", payment.Checker), "^409 .*does not wait for you")
	matches(t, p.approve(first, "maker", payment.Maker), "AWAITING_CHECKER")
	second := p.draft(changes{"draft_id": id, "amount": "500000.01"}).is(t, `ok .*"version":2.*AWAITING_MAKER`)
	matches(t, p.approve(first, "checker", payment.Checker), "^409 .*revised")
	matches(t, p.approve(second, "maker", payment.Maker)+p.approve(second, "checker", payment.Checker), "AWAITING_CHECKERAWAITING_CHECKER")
	testkit.Eventually(t, "the last checker is told", func() bool {
		return strings.Contains(p.read("logs/"+filepath.Base(p.Sample.LogPath())), "approvers=[second-checker] url="+p.At.ApprovalURL()+"/drafts/"+id)
	})
	matches(t, p.approve(second, "second-checker", payment.Checker), "SUBMITTING")
	p.reaches(second, "TX_SUCCESS", 1)
	p.use("withdraw_payment_draft", changes{"draft_id": id}).is(t, "refused .*TX_SUCCESS")
	p.awaitAudit(id, `"by":"second-checker"`, "SUBMITTING", second.get("intent_digest"))
	p.awaitAudit(id, "TX_SUCCESS")

	withdrawn := p.draft(nil)
	p.use("withdraw_payment_draft", changes{"draft_id": withdrawn.get("draft_id")}).is(t, "ok .*WITHDRAWN")
	p.draft(changes{"draft_id": withdrawn.get("draft_id")}).is(t, "refused .*WITHDRAWN")
	matches(t, p.approve(withdrawn, "maker", payment.Maker), "^409 .*no longer open")
	for _, name := range append(testkit.Must(filepath.Glob(p.Path("services.db*"))), testkit.Must(filepath.Glob(p.Path("audit/*/*")))...) {
		if strings.Contains(string(testkit.Must(os.ReadFile(name))), "6222021234567890128") {
			t.Errorf("%s has the payee in the clear", name)
		}
	}
}

func TestADraftIsItsCallersAndOfItsAccountsAndExpires(t *testing.T) {
	t.Parallel()
	b := newServices(t, "payments", "search").edit("draft_lifetime: 1d", "draft_lifetime: 2s", `accounts: ["*"]`, "accounts: [acct-1002]")
	succeed(t, b.Edit("adapter-retail.yaml", "routes:\n", "routes:\n  - {path: /payments/mcp, kind: mcp}\n"))
	p := b.start().payer()
	p.draft(nil).is(t, "refused")
	draft := p.draft(changes{"payer_account": "acct-1002"}).is(t, "ok")
	matches(t, launch(t, "call", "-c", p.Path("adapter-retail.yaml"), "/payments/mcp", "--mcp", "tools/call", "-d",
		`{"name":"get_payment_draft","arguments":{"draft_id":"`+draft.get("draft_id")+`"}}`).expectExit(t, 0, "").stdout.String(), "names no draft of this caller's")
	p.reaches(draft, "EXPIRED", 0)
	matches(t, p.approve(draft, "maker", payment.Maker), "^409")
}

func TestAnUnknownOutcomeGoesToPeopleAndARestoreReopensNothing(t *testing.T) {
	t.Parallel()
	p := newServices(t, "payments").edit("core.pub.pem]", "core.pub.pem]\n      patience: 1s").start().payer()
	lost, paid := p.draft(changes{"purpose": "[lose the request]"}), p.draft(nil)
	p.run("database", "backup", p.Path("backup"))
	for _, draft := range []reply{lost, paid} {
		matches(t, p.approve(draft, "maker", payment.Maker)+p.approve(draft, "checker", payment.Checker), "SUBMITTING")
	}
	p.reaches(paid, "TX_SUCCESS", 1)
	p.awaitAdmin("/metrics", "qifeng_payments_overdue 1")
	p.awaitAdmin("/metrics", "qifeng_payments_pending 1")
	p.awaitAdmin("/metrics", "qifeng_payments_waiting 0")

	succeed(t, p.Stop())
	p.edit("services.db", testkit.StartPostgres(t).URL).run("database", "restore", p.Path("backup"))
	p = p.start().payer()
	p.reaches(paid, "TX_SUCCESS", 1)
	p.reaches(lost, "PENDING_RECONCILIATION", 0)
	p.run("payments", "abort", strings.ToLower(lost.get("draft_id")))
	p.reaches(lost, "TX_ABORTED", 0)
}

func TestAnApprovalFallsWithItsKeyAndADraftWithItsAgent(t *testing.T) {
	t.Parallel()
	p := newServices(t, "payments").start().payer()
	draft := p.draft(nil)
	matches(t, p.approve(draft, "maker", payment.Maker), "AWAITING_CHECKER")
	succeed(t, p.Payments.Kill())
	succeed(t, os.Remove(p.Path("approvers/maker.key.pem")))
	succeed(t, os.Remove(p.Path("approvers/maker.pub.pem")))
	launch(t, "key", "generate", p.Path("approvers/maker")).expectExit(t, 0, "")
	p.start()
	matches(t, p.approve(draft, "checker", payment.Checker), "^409 .*does not wait for you")
	matches(t, p.approve(draft, "maker", payment.Maker), "AWAITING_CHECKER")
	p.run("revoke", "--subject", "service:demo-agent")
	matches(t, p.approve(draft, "checker", payment.Checker), "^409 .*has been revoked")
}

func TestAStatementThatTheCoreHasNotSignedClosesNothing(t *testing.T) {
	t.Parallel()
	p := newServices(t, "payments").edit("keys: [bank/sample-core.pub.pem]", "keys: [bank/sign.pub.pem]").start().payer()
	draft := p.draft(changes{"amount": "1000001", "currency": "USD"})
	matches(t, p.approve(draft, "maker", payment.Maker)+p.approve(draft, "checker", payment.Checker), "SUBMITTING")
	p.reaches(draft, "PENDING_RECONCILIATION", 0)
	matches(t, p.run("payments", "list"), "not signed by any of core.keys")
}

// With SCREENSHOTS set to a folder, this leaves a picture of the page there.
func TestApprovalPageInChromium(t *testing.T) {
	t.Parallel()
	browser, err := exec.LookPath("chromium")
	testkit.Need(t, "Chromium", err)
	p := newServices(t, "payments").start().payer()
	const payee = `<img src=x onerror=alert(1)> 𠮷 "&amp;"`
	paid, bySM2, rejected := p.draft(changes{"payee_name": payee}), p.draft(nil), p.draft(nil)
	signature := launch(t, "key", "approve", p.Path("approvers/maker.key.pem"), strings.ToUpper(bySM2.get("intent_digest")), "--role", "maker").expectExit(t, 0, "").stdout.String()
	node(t, "approval.js", browser, p.At.ApprovalURL(), payee, paid.get("draft_id"), paid.get("intent_digest"), bySM2.get("draft_id"), signature, rejected.get("draft_id"), p.run("payments", "enrol", "maker"))
	p.reaches(paid, "TX_SUCCESS", 1)
	p.reaches(bySM2, "AWAITING_CHECKER", 0)
	p.reaches(rejected, "REJECTED", 0)
	matches(t, p.run("payments", "show", paid.get("draft_id")), `"maker":\{"subject":"maker","method":"webauthn".*"checkers":\[\{"subject":"checker","method":"webauthn"`)
	replyOf(open(http.DefaultClient, "GET", p.At.ApprovalURL()+"/api/drafts/"+paid.get("draft_id"), "")).is(t, "401")

	// A restore does not bring back a passkey that has been removed.
	p.run("database", "backup", p.Path("backup"))
	p.run("payments", "enrol", "maker", "--replace")
	succeed(t, p.Stop())
	p.edit("services.db", "restored.db").run("database", "restore", p.Path("backup"))
	for subject, passkeys := range map[string]string{"maker": `\[\]`, "checker": `\["`} {
		matches(t, string(testkit.Must(testkit.Must(p.start().Approver(t.Context(), p.At.ApprovalURL(), subject)).Ask(t.Context(), "/api/desk", nil))), `"passkeys":`+passkeys)
	}
}
