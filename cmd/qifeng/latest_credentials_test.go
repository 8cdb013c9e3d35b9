package main

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/protocol/payment"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

// addKey registers a second key of the agent's, and returns its ID.
func (b bankOfServices) addKey() string {
	printed := launch(b.t, "key", "generate", b.Path("partner/second")).expectExit(b.t, 0, "").stdout.String()
	b.edit("- public_key: partner/sign.pub.pem", "- public_key: partner/sign.pub.pem\n          - public_key: partner/second.pub.pem")
	return regexp.MustCompile(`\b[0-9a-f]{16,64}\b`).FindString(printed)
}

func (b bankOfServices) useAddedKey() bankOfServices {
	succeed(b.t, b.Partner.Kill())
	succeed(b.t, b.Edit("adapter.yaml", "partner/sign.key.pem", "partner/second.key.pem"))
	return b.start()
}

func TestADraftFallsWithTheKeyThatRevisedIt(t *testing.T) {
	t.Parallel()
	b := newServices(t, "payments")
	key := b.addKey()
	p := b.start().payer()
	kept, revised := p.draft(nil), p.draft(nil)
	revised = b.useAddedKey().payer().draft(changes{"draft_id": revised.get("draft_id"), "payee_account": "other"}).is(t, `ok .*"version":2`)
	b.run("revoke", "--key", key)
	matches(t, p.approve(revised, "maker", payment.Maker), "^409 .*has been revoked")
	matches(t, p.approve(kept, "maker", payment.Maker), "AWAITING_CHECKER")
}

func TestADraftFallsWithItsTokenAndItsConsent(t *testing.T) {
	t.Parallel()
	b := newServices(t, "tokens", "payments")
	var shown atomic.Value
	relay := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: b.Front})
	tap := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		shown.Store(strings.TrimPrefix(r.Header.Get("Authorization"), "DPoP "))
		relay.ServeHTTP(w, r)
	}))
	t.Cleanup(tap.Close)
	succeed(t, b.Edit("adapter.yaml", "http://"+b.Front, tap.URL))
	succeed(t, b.Edit("payment-tools.yaml", "    bind: ", "    for: {auth_strengths: [any]}\n    bind: ")) // as the sample's users have no second factor
	p := payer{mcpAgent{bankOfServices: b.edit("authorities:\n", "authorities:\n  - "+tap.Listener.Addr().String()+"\n").start()}}
	consent := b.consent("alice")
	draft := reply("200 " + launch(t, "call", "-c", b.Path("adapter.yaml"), "/payments/mcp", "--mcp", "tools/call", "-H", "Authorization: Bearer "+b.signIn("alice", "partner-app"), "-d",
		`{"name":"create_payment_draft","arguments":{"payer_account":"acct-1001","payee_account":"b","payee_name":"n","amount":"1","currency":"CNY","purpose":"p"}}`).expectExit(t, 0, "").stdout.String())
	draft = reply(fmt.Sprintf(`ok {"draft_id":%q,"intent_digest":%q}`, draft.find(t, "draft_id"), draft.find(t, "intent_digest")))
	token := shown.Load().(string)
	digest := fmt.Sprintf("%x", sha256.Sum256([]byte(token[:strings.LastIndex(token, ".")])))

	b.run("revoke", "--token", digest)
	matches(t, p.approve(draft, "maker", payment.Maker), "^409 .*has been revoked")
	b.run("revoke", "--lift", "--token", digest)
	matches(t, p.approve(draft, "maker", payment.Maker), "AWAITING_CHECKER")

	b.run("consent", "withdraw", consent)
	b.run("revoke", "--lift", "--token", consent) // as a day's passing would
	matches(t, p.approve(draft, "checker", payment.Checker), "^409 .*has been revoked")
}

func TestATerminalReadsOnTheAuthorityOfATasksLatestMessage(t *testing.T) {
	t.Parallel()
	b := newServices(t, "artifacts")
	key := b.addKey()
	kept, task := b.start().complete("/reports/", "1", "").find(t, "reference"), b.complete("/reports/", "2", `"ask_after":1`).get("task", "id")
	b.useAddedKey().ask("", "POST", "/reports/message:send", `{"message":{"messageId":"3","taskId":"`+task+`","role":"ROLE_USER","parts":[{"text":"go on"}]}}`).is(t, "200 .*COMPLETED")
	reference := b.ask("", "GET", "/reports/tasks/"+task, "").find(t, "reference")
	b.fetch("terminal.yaml", reference, "loan-review", "before.csv").expectExit(t, 0, "")
	b.run("revoke", "--key", key)
	testkit.Eventually(t, "the gateway knows", func() bool { return strings.HasPrefix(string(b.ask("", "GET", "/http/rates", "")), "403") })
	b.fetch("terminal.yaml", reference, "loan-review", "after.csv").expectExit(t, 1, "authority_withdrawn")
	b.fetch("terminal.yaml", kept, "loan-review", "kept.csv").expectExit(t, 0, "")
}
