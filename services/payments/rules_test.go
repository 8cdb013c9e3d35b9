package payments

import (
	"crypto/rand"
	random "math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/emmansun/gmsm/sm2"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
	"github.com/qifeng-gateway/qifeng/internal/protocol/money"
	"github.com/qifeng-gateway/qifeng/internal/protocol/payment"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

var signer = testkit.Must(hsmpool.Software(testkit.Must(sm2.GenerateKey(rand.Reader))))

func newCompany() *config.Company {
	small, _ := money.Parse("100")
	return &config.Company{
		Accounts: []string{"a"}, Matrix: []config.Tier{{Currency: "CNY", UpTo: &small, Checkers: 1}, {Currency: "CNY", Checkers: 2}},
		Approvers: map[string]*config.Approver{"mei": {Maker: true}, "bo": {Maker: true, Checker: true}, "chen": {Checker: true}, "li": {Checker: true}},
	}
}

// play makes one move, which may be refused.
func play(d *Draft, company *config.Company, move string) {
	verb, object, _ := strings.Cut(move, ":")
	switch verb {
	case "draft":
		_ = d.revise(payment.Order{PayerAccount: "a", PayeeAccount: "b", PayeeName: "n", Amount: object, Currency: "CNY", Purpose: "p"}, time.Hour, identity.Caller{})
	case "maker", "checker":
		_ = d.approve(approval{Approval: payment.Approval{Subject: object}, Role: payment.Role(verb)}, d.Intent.Digest(), company, signer)
	case "stale":
		_ = d.approve(approval{Approval: payment.Approval{Subject: object}, Role: payment.Maker}, d.Steps[0].Digest, company, signer)
	case "dismiss":
		delete(company.Approvers, object)
	case "withdraw":
		_ = d.end(Withdrawn, "", "")
	case "wait":
		if d.State.awaitsPeople() {
			d.Intent.ExpiresAt = after(-time.Second)
		}
	case "sweep":
		_ = d.expire()
	case "lose":
		_ = d.lose("lost")
	case "abort":
		_ = d.askToAbort("", "")
	case "restore":
		_ = d.restored()
	case "core":
		_ = d.settle(&payment.Statement{IdempotencyKey: d.Key(), Record: payment.Record{Outcome: payment.Outcome(object), IntentDigest: d.Intent.Digest()}})
	case "used":
		_ = d.settle(&payment.Statement{IdempotencyKey: d.Key(), Record: payment.Record{Outcome: payment.Refused, Reason: "used", IntentDigest: d.Intent.Digest()}})
	case "another":
		_ = d.settle(&payment.Statement{IdempotencyKey: map[string]string{"version": d.Key()}[object], Record: payment.Record{Outcome: payment.Refused}})
	}
}

func TestWhatBecomesOfADraft(t *testing.T) {
	const approved = "draft:100 maker:mei checker:chen "
	for moves, want := range map[string]State{
		"draft:100 checker:chen":                                   AwaitingMaker,
		"draft:100 maker:chen":                                     AwaitingMaker,
		"draft:100 maker:bo checker:bo":                            AwaitingChecker,
		"draft:100 maker:mei checker:stranger":                     AwaitingChecker,
		"draft:100.01 maker:mei checker:chen checker:chen":         AwaitingChecker,
		"draft:100.01 maker:mei checker:chen checker:li":           Submitting,
		"draft:100 maker:mei draft:99 checker:chen":                AwaitingMaker,
		"draft:100 draft:99 stale:mei":                             AwaitingMaker,
		"draft:100 maker:mei dismiss:mei checker:chen":             AwaitingChecker,
		"draft:100 maker:mei dismiss:mei maker:bo checker:chen":    Submitting,
		"draft:101 maker:mei checker:chen dismiss:chen checker:li": AwaitingChecker,
		"draft:100 maker:mei wait checker:chen sweep draft:1":      Expired,
		"draft:100 maker:mei withdraw checker:chen draft:1":        Withdrawn,
		"draft:100 core:booked":                                    AwaitingMaker,
		"draft:100 restore maker:mei withdraw":                     Pending,
		approved + "withdraw draft:1 sweep abort":                  Submitting,
		approved + "core:booked lose core:aborted restore":         Success,
		approved + "core:refused":                                  Refused,
		approved + "core:unheard-of":                               Pending,
		approved + "used":                                          Pending,
		approved + "another:key":                                   Pending,
		approved + "another:version":                               Pending,
		approved + "lose abort lose sweep withdraw":                Pending,
		approved + "lose abort core:booked":                        Success,
		approved + "lose abort core:aborted":                       Aborted,
	} {
		d, company := new(Draft), newCompany()
		for move := range strings.FieldsSeq(moves) {
			play(d, company, move)
		}
		if d.State != want {
			t.Errorf("%s: %s, want %s", moves, d.State, want)
		}
	}
}

func TestEveryProofPassesTheCoresCheckAndOnlyItsWordEndsASubmission(t *testing.T) {
	moves := strings.Fields(`draft:5 draft:500 maker:mei maker:bo maker:chen checker:bo checker:chen checker:li checker:chen checker:li
		dismiss:mei withdraw wait sweep lose abort restore core:booked core:aborted another:key`)
	seeded, proofs := random.New(random.NewPCG(1, 2)), 0
	for range 1500 {
		d, company := &Draft{Intent: payment.Intent{DraftID: "d", Company: "c"}}, newCompany()
		play(d, company, "draft:5")
		for range 12 {
			before, move := *d, moves[seeded.IntN(len(moves))]
			switch play(d, company, move); {
			case before.State.isAtCore() && !d.State.isAtCore() && !strings.HasPrefix(move, "core:"), !before.State.awaitsPeople() && !before.State.isAtCore() && d.State != before.State:
				t.Fatalf("%s led from %s to %s", move, before.State, d.State)
			case d.Proof != before.Proof:
				s := payment.Submission{IdempotencyKey: d.Key(), Intent: d.Intent, Proof: d.Proof}
				err := s.Check(payment.Facts{Keys: []*envelope.PublicKey{signer.Key()}, Now: time.Now(), HoldsAccount: true, Limit: "500", Unused: true})
				if proofs++; err != nil || before.Proof != nil || len(d.Proof.Checkers) != map[string]int{"5": 1, "500": 2}[d.Intent.Amount] {
					t.Fatalf("%v: %+v", err, d.Steps)
				}
			}
		}
	}
	if proofs < 30 {
		t.Errorf("only %d drafts were approved", proofs)
	}
}
