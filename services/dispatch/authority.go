package dispatch

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/protocol/upstreamctx"
	"github.com/qifeng-gateway/qifeng/services/internal/vouch"
)

var errNoAuthority = errors.New("no gateway says whether tasks may go on")

// An authority is the gateways, which know the revocations, the registry and the policy.
type authority struct {
	config.Authority
	transport *http.Transport
	preferred atomic.Int64 // the one that answered last
	down      atomic.Bool
}

func newAuthority(settings config.Authority) *authority {
	transport := vouch.Transport(settings.TLS, authorityConnections)
	transport.MaxConnsPerHost = authorityConnections
	return &authority{Authority: settings, transport: transport}
}

// authorityConnections leaves most of an admin listener's to others.
const authorityConnections = 16

// withdrawal returns why a task may not take its next step, or nothing if it may. The expiry of its caller's token is no such reason, and an undo needs no leave.
func (d *Dispatcher) withdrawal(ctx context.Context, a *authority, t *task) (why string, _ error) {
	if t.Stop != nil {
		return "", nil
	}
	return d.objection(ctx, a, t, "")
}

// objection is to the task's going on, or, given a reader's terms, to that caller's having its results.
func (d *Dispatcher) objection(ctx context.Context, a *authority, t *task, reader string) (why string, _ error) {
	for _, consent := range slices.Compact([]string{t.Caller.Consent, t.Latest.Consent}) {
		if consent == "" || d.Withdrawn == nil {
			continue
		} else if withdrawn, err := d.Withdrawn(ctx, consent); err != nil || withdrawn {
			return "the user has withdrawn the consent", err
		}
	}
	answer, err := a.ask(ctx, upstreamctx.Question{Task: t.ID, Terms: t.Terms, Reader: reader})
	if wasDown := a.down.Swap(err != nil); err != nil {
		if !wasDown && ctx.Err() == nil {
			d.log.Warn(errNoAuthority.Error()+", so they wait", "error", err)
		}
		return "", errNoAuthority
	}
	return answer.Withdrawn, nil
}

func (a *authority) ask(ctx context.Context, q upstreamctx.Question) (answer upstreamctx.Answer, err error) {
	body, err := json.Marshal(q)
	if err != nil {
		return answer, err
	}
	first := int(a.preferred.Load())
	for i := range a.URLs {
		i = (first + i) % len(a.URLs)
		if answer, err = a.askOne(ctx, a.URLs[i], body); err == nil {
			a.preferred.Store(int64(i))
			break
		}
	}
	return answer, err
}

func (a *authority) askOne(ctx context.Context, gateway string, question []byte) (answer upstreamctx.Answer, _ error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, gateway+upstreamctx.AuthorityPath, bytes.NewReader(question))
	if err != nil {
		return answer, err
	}
	request.Header.Set("Authorization", "Bearer "+a.Token)
	response, err := a.transport.RoundTrip(request)
	if err != nil {
		return answer, err
	}
	defer func() { _ = response.Body.Close() }() // it was only read
	text, err := io.ReadAll(io.LimitReader(response.Body, 64<<10))
	if err != nil || response.StatusCode != http.StatusOK || json.Unmarshal(text, &answer) != nil || answer.Allowed != (answer.Withdrawn == "") {
		return answer, fmt.Errorf("%s gave no verdict, with status %d", gateway, response.StatusCode)
	}
	return answer, nil
}
