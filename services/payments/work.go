package payments

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/protocol/payment"
	"github.com/qifeng-gateway/qifeng/internal/retry"
	"github.com/qifeng-gateway/qifeng/internal/state/audit"
	"github.com/qifeng-gateway/qifeng/internal/state/ledgerops"
	"github.com/qifeng-gateway/qifeng/services/internal/database"
)

// work does what a draft is due. All that it knows comes from the database, so any job of the draft can go on from where another died.
func (s *Service) work(ctx context.Context, job database.Job) (again time.Duration) {
	settings := s.current.Load()
	d, err := s.get(ctx, job.Row)
	if err == nil && d.Audited < len(d.Steps) { // first, so that nothing is submitted whose approvals are not on record
		d, err = s.audit(ctx, d)
	}
	switch {
	case errors.Is(err, ErrNoDraft):
		return 0
	case err != nil:
	case d.Audited < len(d.Steps): // a further step has come, with a job of its own
	case d.State == Submitting && d.Sender == "":
		err = s.submit(ctx, settings, d)
	case d.State == Submitting:
		again, err = s.followUp(ctx, settings, d)
	case d.State == Pending:
		again, err = s.reconcile(ctx, settings, d)
	}
	if err != nil {
		s.log.Warn("a payment's work is put off", "draft", job.Row, "error", err)
		return max(again, time.Second)
	}
	return again
}

// pause grows with the time for which a draft has stood still.
func pause(d *Draft) time.Duration {
	return min(max(time.Since(d.Since())/4, 500*time.Millisecond), 5*time.Minute)
}

func (s *Service) audit(ctx context.Context, d *Draft) (*Draft, error) {
	var changes []audit.Change
	for i := d.Audited; i < len(d.Steps); i++ {
		step := d.Steps[i]
		changes = append(changes, audit.Change{
			ID: fmt.Sprint(d.Intent.DraftID, "/", i, "/", step.At.UnixMilli()), Action: audit.Payment, Target: "draft:" + d.Intent.DraftID, App: d.Caller.App, By: step.By, At: step.At, Reason: step.What,
			Items: []audit.Item{{Name: "state", After: string(step.State)}, {Name: "version", After: fmt.Sprint(step.Version)}, {Name: "intent_digest", After: step.Digest}},
		})
	}
	if err := s.Ledger(func(l *ledgerops.Ledger) error {
		s.auditing.Lock()
		defer s.auditing.Unlock()
		return l.Audit().Merge(ctx, changes...)
	}); err != nil {
		return d, err
	}
	audited := len(d.Steps)
	return s.update(ctx, d, func(d *Draft) error {
		d.Audited = max(d.Audited, audited)
		return nil
	})
}

// submit notes that the payment is being sent before it sends it, so that it is never sent again.
func (s *Service) submit(ctx context.Context, settings *snapshot, d *Draft) error {
	sender := rand.Text()
	err := retry.Persist(ctx, settings.Core.Timeout/2, func() (err error) { // a write that seems to fail may have been made
		d, err = s.update(ctx, d, func(d *Draft) error { return d.claim(sender) })
		return err
	})
	if err != nil || d.Sender != sender {
		return err
	}
	_, err = s.consult(ctx, settings, d, "submit", payment.Submission{IdempotencyKey: d.Key(), Intent: d.Intent, Proof: d.Proof})
	return err
}

// followUp is for a submission whose sender may still be waiting, or may have died.
func (s *Service) followUp(ctx context.Context, settings *snapshot, d *Draft) (again time.Duration, err error) {
	if statement, _ := settings.core.ask(ctx, d, "inquire", payment.Inquiry{IdempotencyKey: d.Key()}); statement != nil {
		_, err = s.update(ctx, d, func(d *Draft) error { return d.settle(statement) })
	} else if time.Since(d.Sent) < settings.Core.Timeout {
		return time.Second, nil
	} else {
		_, err = s.update(ctx, d, func(d *Draft) error { return d.lose("its sender fell silent") })
	}
	return 0, err
}

// reconcile only asks. However long it takes, nothing but the core's word ends it.
func (s *Service) reconcile(ctx context.Context, settings *snapshot, d *Draft) (again time.Duration, err error) {
	verb, steps := "inquire", len(d.Steps)
	if d.Abort {
		verb = "abort"
	}
	if d, err = s.consult(ctx, settings, d, verb, payment.Inquiry{IdempotencyKey: d.Key()}); len(d.Steps) == steps { // or a later job has it
		again = pause(d)
	}
	return again, err
}

func (s *Service) consult(ctx context.Context, settings *snapshot, d *Draft, verb string, question any) (*Draft, error) {
	statement, problem := settings.core.ask(ctx, d, verb, question)
	return s.update(context.WithoutCancel(ctx), d, func(d *Draft) error {
		if statement == nil {
			return d.lose(problem)
		}
		return d.settle(statement)
	})
}
