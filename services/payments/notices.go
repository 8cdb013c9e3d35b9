package payments

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/protocol/payment"
	"github.com/qifeng-gateway/qifeng/services/internal/database"
	"github.com/qifeng-gateway/qifeng/services/internal/vouch"
)

// noticeQueue is apart, so that a slow webhook holds up no submission. A job's row is a draft's ID and the number of its steps.
const noticeQueue = "payment_notices"

func (s *Service) notify(ctx context.Context, job database.Job) (again time.Duration) {
	id, steps, _ := strings.Cut(job.Row, " ")
	d, err := s.get(ctx, id)
	switch {
	case errors.Is(err, ErrNoDraft), err == nil && (!d.isOpen() || strconv.Itoa(len(d.Steps)) != steps):
		return 0
	case err != nil:
		return time.Second
	}
	if err := s.tell(ctx, s.current.Load(), d); err != nil {
		s.log.Warn("approvers cannot be told of a draft yet", "draft", id, "error", err)
		return max(pause(d), time.Second)
	}
	return 0
}

// tell may repeat a notice.
func (s *Service) tell(ctx context.Context, settings *snapshot, d *Draft) error {
	company, i := settings.Companies[d.Intent.Company], d.Intent
	if company == nil || settings.Approval.Webhook == nil {
		return nil
	}
	notice := payment.Notice{DraftID: i.DraftID, Version: i.Version, Company: i.Company, ExpiresAt: i.ExpiresAt, URL: settings.Approval.Origin.JoinPath("drafts", i.DraftID).String()}
	for _, subject := range slices.Sorted(maps.Keys(company.Approvers)) {
		if role := d.roleOf(company, subject); role != "" {
			notice.Role, notice.Approvers = role, append(notice.Approvers, subject)
		}
	}
	if err := notice.Sign(settings.signer); err != nil {
		return err
	}
	return vouch.Notify(ctx, settings.webhook, settings.Approval.Webhook, notice)
}
