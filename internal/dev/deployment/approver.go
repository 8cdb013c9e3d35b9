package deployment

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"strings"

	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/internal/files/keyfile"
	"github.com/qifeng-gateway/qifeng/internal/protocol/payment"
)

// An Approver does what a person with an SM2 key does on the approval page.
type Approver struct {
	page    string
	browser *http.Client
	signer  hsmpool.Signer
}

// Approver signs in at the sample provider, as one whose key is in the folder approvers.
func (d *Deployment) Approver(ctx context.Context, page, subject string) (*Approver, error) {
	key, err := keyfile.Private(d.Path("approvers/" + subject + ".key.pem"))
	if err != nil {
		return nil, err
	}
	jar, _ := cookiejar.New(nil) // it cannot fail without options
	a := &Approver{page: page, browser: &http.Client{Jar: jar, Transport: &http.Transport{DisableKeepAlives: true}, CheckRedirect: func(r *http.Request, _ []*http.Request) error {
		if strings.HasSuffix(r.URL.Path, "/authorize") {
			r.URL.RawQuery += "&login_hint=" + url.QueryEscape(subject)
		}
		return nil
	}}}
	if a.signer, err = hsmpool.Software(key); err == nil {
		_, err = a.Ask(ctx, "/", nil)
	}
	return a, err
}

// Approve returns the draft's new state.
func (a *Approver) Approve(ctx context.Context, draft string, role payment.Role, digest string) (state string, _ error) {
	signature, err := a.signer.Sign(payment.Challenge(role, digest))
	if err != nil {
		return "", err
	}
	answer, err := a.Ask(ctx, "/api/drafts/"+draft+"/approve", map[string]any{"intent_digest": digest, "role": role, "sm2_signature": base64.StdEncoding.EncodeToString(signature[:])})
	var shown struct{ State string }
	if err == nil {
		err = json.Unmarshal(answer, &shown)
	}
	return shown.State, err
}

// Ask posts a body as JSON, or without one, gets. Any status but 200 is an error that begins with it.
func (a *Approver) Ask(ctx context.Context, path string, body any) ([]byte, error) {
	text, err := json.Marshal(body)
	request, _ := http.NewRequestWithContext(ctx, http.MethodPost, a.page+path, bytes.NewReader(text))
	if body == nil {
		request, err = http.NewRequestWithContext(ctx, http.MethodGet, a.page+path, nil)
	}
	if err != nil {
		return nil, err
	}
	response, err := a.browser.Do(request)
	if err != nil {
		return nil, err
	}
	answer, err := io.ReadAll(response.Body)
	if err = errors.Join(err, response.Body.Close()); err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%d %s", response.StatusCode, bytes.TrimSpace(answer))
	}
	return answer, err
}

// Bookings returns what the simulated core has booked, by draft.
func (at SampleAt) Bookings(ctx context.Context) (map[string][]payment.Submission, error) {
	text, err := at.ask(ctx, http.MethodGet, "/bookings", nil)
	bookings := map[string][]payment.Submission{}
	for line := range strings.Lines(text) {
		var s payment.Submission
		err = errors.Join(err, json.Unmarshal([]byte(line), &s))
		bookings[s.Intent.DraftID] = append(bookings[s.Intent.DraftID], s)
	}
	return bookings, err
}
