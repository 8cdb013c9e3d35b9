package payments

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/protocol/payment"
	"github.com/qifeng-gateway/qifeng/services/internal/database"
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
	return post(ctx, settings, notice)
}

func post(ctx context.Context, settings *snapshot, notice payment.Notice) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	body, _ := json.Marshal(notice) // it is plain data
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, settings.Approval.Webhook.String(), bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := settings.webhook.RoundTrip(request)
	if err != nil {
		return err
	} else if err := response.Body.Close(); err != nil || response.StatusCode/100 == 2 {
		return err
	}
	return fmt.Errorf("status %d", response.StatusCode)
}
