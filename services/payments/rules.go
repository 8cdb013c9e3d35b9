package payments

import (
	"errors"
	"slices"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
	"github.com/qifeng-gateway/qifeng/internal/protocol/money"
	"github.com/qifeng-gateway/qifeng/internal/protocol/payment"
)

// These are all the ways in which a draft changes. They only compute: the store makes each one atomic. fuzz/model/payment.pml is their model.

const (
	maxVersions   = 100
	proofLifetime = 15 * time.Minute
)

// A refusal is told to whoever asked.
type refusal string

func (r refusal) Error() string { return string(r) }

const (
	errClosed   refusal = "the draft is no longer open"
	errRevised  refusal = "the draft has been revised; read it again"
	errNotYours refusal = "the draft does not wait for you in that role"
)

// admit says whether a company may draft an order at all.
func admit(company *config.Company, o payment.Order) error {
	if err := o.Check(); err != nil {
		return err
	} else if !slices.Contains(company.Accounts, o.PayerAccount) {
		return &payment.FieldError{Field: "payer_account", Problem: "is not one that the company pays from"}
	}
	_, err := tierOf(company, o)
	return err
}

// tierOf returns the first tier that covers an amount.
func tierOf(company *config.Company, o payment.Order) (config.Tier, error) {
	amount, _ := money.Parse(o.Amount) // it was checked
	for _, currency := range []string{o.Currency, ""} {
		tiers := slices.DeleteFunc(slices.Clone(company.Matrix), func(t config.Tier) bool { return t.Currency != currency })
		if i := slices.IndexFunc(tiers, func(t config.Tier) bool { return t.UpTo == nil || !amount.Exceeds(*t.UpTo) }); i >= 0 {
			return tiers[i], nil
		} else if len(tiers) > 0 {
			return config.Tier{}, &payment.FieldError{Field: "amount", Problem: "is above what the company's people may approve"}
		}
	}
	return config.Tier{}, &payment.FieldError{Field: "currency", Problem: "is not one in which the company's people may approve"}
}

// revise makes the next version, or the first. No approval outlasts its version.
func (d *Draft) revise(o payment.Order, lifetime time.Duration, by identity.Caller) error {
	if d.Intent.Version > 0 && !d.isOpen() {
		return errClosed
	} else if d.Intent.Version == maxVersions {
		return refusal("a draft has at most 100 versions; make another")
	}
	d.Intent.Order, d.Intent.Version, d.Intent.ExpiresAt, d.Approvals = o, d.Intent.Version+1, after(lifetime), nil
	d.Caller = by // the same principal, whose key or token may be another
	d.move(AwaitingMaker, by.Subject, "drafted")
	return nil
}

// end is for withdrawal and rejection.
func (d *Draft) end(state State, by, why string) error {
	if !d.isOpen() {
		return errClosed
	}
	d.move(state, by, why)
	return nil
}

func (d *Draft) expire() error {
	if !d.State.awaitsPeople() || d.isOpen() {
		return errUnchanged
	}
	d.move(Expired, "", "expired")
	return nil
}

// void is for an approval whose credential has been removed. Those of the others go with it, as they may have relied on it.
func (d *Draft) void(lost approval) error {
	if !d.isOpen() || !slices.ContainsFunc(d.Approvals, func(a approval) bool { return a.Credential == lost.Credential }) {
		return errUnchanged
	}
	d.Approvals = nil
	d.move(AwaitingMaker, "", "the approvals are void, since "+lost.Subject+" no longer has the credential "+lost.Credential)
	return nil
}

// standing are the approvals that count under the config as it is now. Without the maker's, none does.
func (d *Draft) standing(company *config.Company) []approval {
	valid := slices.DeleteFunc(slices.Clone(d.Approvals), func(a approval) bool { return !mayAct(company.Approvers[a.Subject], a.Role) })
	if len(valid) == 0 || valid[0].Role != payment.Maker {
		return nil
	}
	return valid
}

func mayAct(a *config.Approver, role payment.Role) bool {
	return a != nil && (role == payment.Maker && a.Maker || role == payment.Checker && a.Checker)
}

// roleOf is that in which the draft waits for a person, if it does. Nobody approves twice, so the maker is never a checker.
func (d *Draft) roleOf(company *config.Company, subject string) payment.Role {
	standing, role := d.standing(company), payment.Checker
	if standing == nil {
		role = payment.Maker
	}
	if !d.isOpen() || !mayAct(company.Approvers[subject], role) || slices.ContainsFunc(standing, func(a approval) bool { return a.Subject == subject }) {
		return ""
	}
	return role
}

// approve takes an approval that has been verified over a digest. The last one makes the proof, and begins the submission.
func (d *Draft) approve(a approval, digest string, company *config.Company, signer payment.Signer) error {
	switch {
	case !d.isOpen():
		return errClosed
	case digest != d.Intent.Digest():
		return errRevised
	case a.Role == "" || a.Role != d.roleOf(company, a.Subject):
		return errNotYours
	}
	tier, _ := tierOf(company, d.Intent.Order)
	if err := admit(company, d.Intent.Order); err != nil { // the config has changed since it was drafted
		return refusal(err.Error())
	}
	d.Approvals = append(d.standing(company), a)
	what := "approved as " + string(a.Role) + " with " + a.Method + " " + a.Credential
	if len(d.Approvals) <= tier.Checkers {
		d.move(AwaitingChecker, a.Subject, what)
		return nil
	}
	d.move(Submitting, a.Subject, what)
	d.Proof = d.prove(tier)
	return d.Proof.Sign(signer)
}

func (d *Draft) prove(tier config.Tier) *payment.Proof {
	i := d.Intent
	proof := &payment.Proof{
		IntentDigest: i.Digest(), IdempotencyKey: d.Key(), Maker: d.Approvals[0].Approval, ExpiresAt: after(proofLifetime),
		Scope: payment.Scope{Action: payment.Book, Company: i.Company, PayerAccount: i.PayerAccount, Currency: i.Currency, Limit: i.Amount},
	}
	if tier.UpTo != nil {
		proof.Scope.Limit = tier.UpTo.String()
	}
	for _, checker := range d.Approvals[1:] {
		proof.Checkers = append(proof.Checkers, checker.Approval)
	}
	return proof
}

// claim lets one sender, once, send the submission.
func (d *Draft) claim(sender string) error {
	if d.State != Submitting || d.Sender != "" {
		return errUnchanged
	}
	d.Sender, d.Sent = sender, time.Now()
	return nil
}

// lose is for all that is not the core's signed word. From here on the key is only asked about.
func (d *Draft) lose(problem string) error {
	if !d.State.isAtCore() || d.State == Pending && d.Problem == problem {
		return errUnchanged
	}
	if d.Problem = problem; d.State != Pending {
		d.move(Pending, "", "the outcome is unknown: "+problem)
	}
	return nil
}

// settle takes the core's signed word, which alone ends a submission.
func (d *Draft) settle(s *payment.Statement) error {
	state, known := map[payment.Outcome]State{payment.Booked: Success, payment.Refused: Refused, payment.Aborted: Aborted}[s.Outcome]
	switch {
	case !d.State.isAtCore():
		return errUnchanged
	case !known || s.IdempotencyKey != d.Key() || state != Aborted && s.IntentDigest != d.Intent.Digest():
		return d.lose("the core's statement is about another payment or version")
	case s.Reason == string(payment.Used): // as a core might say of a copy that a balancer has repeated
		return d.lose("the core says that the key or the draft has been used")
	}
	d.Statement, d.Problem = s, ""
	d.move(state, "", "the core has signed with key "+s.KeyID+": "+string(s.Outcome)+" "+s.Reason+s.Reference)
	return nil
}

// askToAbort is an operator's wish. It closes nothing: the core may answer that it has booked.
func (d *Draft) askToAbort(by, reason string) error {
	if d.State != Pending {
		return errors.New("only a payment in " + string(Pending) + " can be aborted")
	}
	d.Abort = true
	d.move(Pending, by, "asked the core never to execute it: "+reason)
	return nil
}

// restored is for a draft from a backup. If it had not ended, it may have been approved and booked since.
func (d *Draft) restored() error {
	if !d.State.awaitsPeople() && !d.State.isAtCore() {
		return errUnchanged
	}
	d.Problem = "it was restored from a backup, and may have been submitted since"
	d.move(Pending, "", d.Problem)
	return nil
}
