package admit

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/emmansun/gmsm/sm3"

	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/files/keyfile"
	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
	"github.com/qifeng-gateway/qifeng/internal/protocol/payment"
	"github.com/qifeng-gateway/qifeng/internal/protocol/upstreamctx"
)

// A payable is a draft of the case's agent's.
type payable struct {
	*trial
	id, digest string
}

func (t *trial) draft(amount, purpose string) payable {
	made := []byte(t.ask(tool("/payments", "create_payment_draft", fmt.Sprintf(
		`{"payer_account":"acct-1001","payee_account":"acct-2001","payee_name":"Supplier","amount":%q,"currency":"CNY","purpose":%q}`, amount, purpose))).content)
	return payable{t, jsonscan.TextAt(made, "result", "structuredContent", "draft_id"), jsonscan.TextAt(made, "result", "structuredContent", "intent_digest")}
}

func (d payable) state() string {
	return jsonscan.TextAt([]byte(d.ask(tool("/payments", "get_payment_draft", `{"draft_id":"`+d.id+`"}`)).content), "result", "structuredContent", "state")
}

// leaves waits until the draft is in none of some states, and returns its state.
func (d payable) leaves(states ...string) (state string) {
	d.await("the draft has moved on", func() bool {
		state = d.state()
		return !slices.Contains(states, state)
	})
	return state
}

// approve returns the new state, or the status of a refusal.
func (d payable) approve(subject string, role payment.Role) string {
	person, err := d.Approver(d.ctx, d.services.at.ApprovalURL(), subject)
	if !d.ok(err) {
		return ""
	}
	state, err := person.Approve(d.ctx, d.id, role, d.digest)
	if err != nil {
		state, _, _ = strings.Cut(err.Error(), " ")
	}
	return state
}

func (d payable) approved() payable {
	d.approve("maker", payment.Maker)
	d.approve("checker", payment.Checker)
	return d
}

// submission is the one that the payment service has made.
func (d payable) submission() (s payment.Submission) {
	d.ok(json.Unmarshal([]byte(d.command("payments", "show", d.id)), &s))
	return s
}

// forged is a submission that a faulty payment service could make. Its proof is signed after one change, and before another.
func (t *trial) forged(before, after func(*payment.Submission)) payment.Submission {
	s := payment.Submission{IdempotencyKey: rand.Text(), Intent: payment.Intent{
		Order:   payment.Order{PayerAccount: "acct-1001", PayeeAccount: "acct-2001", PayeeName: "Supplier", Amount: "100", Currency: "CNY", Purpose: "Invoice"},
		DraftID: rand.Text(), Version: 1, Company: "acme",
	}}
	s.Proof = &payment.Proof{
		IdempotencyKey: s.IdempotencyKey, Scope: payment.Scope{Action: payment.Book, Company: "acme", PayerAccount: "acct-1001", Currency: "CNY", Limit: "500"},
		Maker: payment.Approval{Subject: "maker"}, Checkers: []payment.Approval{{Subject: "checker"}}, ExpiresAt: payment.Time{Time: time.Now().Add(time.Minute)},
	}
	before(&s)
	s.Proof.IntentDigest = s.Intent.Digest()
	if key, err := keyfile.Private(t.Path("bank/proof.key.pem")); t.ok(err) {
		if signer, err := hsmpool.Software(key); t.ok(err) {
			t.ok(s.Proof.Sign(signer))
		}
	}
	after(&s)
	return s
}

func asItIs(*payment.Submission) {}

// submit calls the simulated core with the payment service's own credential, and returns what the core says.
func (t *trial) submit(s payment.Submission) string {
	cfg, err := config.LoadUpstreams(t.Config(0))
	if !t.ok(err) {
		return ""
	}
	body, _ := json.Marshal(s) // it is plain data
	host := t.services.at.Sample
	vouched := upstreamctx.NewSigner(cfg.Voucher(host)).Sign(upstreamctx.Request{
		Audience: host, Method: http.MethodPost, Target: "/core/submit", Header: map[string]string{payment.Header: payment.Format}, BodyDigest: sm3.Sum(body),
		Caller: &identity.Caller{Principal: identity.Principal{App: t.app, Subject: "service:agent"}},
	})
	a := t.plainly("http://"+host, post("/core/submit", string(body)).with(payment.Header, payment.Format).with(upstreamctx.Header, vouched))
	return cmp.Or(jsonscan.TextAt([]byte(a.content), "reason"), jsonscan.TextAt([]byte(a.content), "outcome"), a.status)
}

// inspectCore counts each new booking as something that the upstream saw.
func (t *trial) inspectCore() {
	bookings, err := t.services.Bookings(t.ctx)
	t.ok(err)
	for id, all := range bookings {
		_, seen := t.services.seen.LoadOrStore(id, true)
		for range all {
			if !seen {
				t.bank.note(coreBooked)
			}
		}
	}
}
