package adapter

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/partner/bankkeys"
	"github.com/qifeng-gateway/qifeng/internal/protocol/keyset"
)

const keySetTimeout = 10 * time.Second

// KeySet says how an Adapter follows the keys that its bank publishes. It asks
// for them when it meets a seal by a key that it does not know, and in Refresh.
type KeySet struct {
	// File keeps the keys with their periods, for restarts and for evidence. Without one, they are only in memory.
	File string
}

// useKeys comes last in making an Adapter, since a predecessor's open calls share its effect.
func (a *Adapter) useKeys() error {
	settings := bankkeys.Settings{Pinned: a.config.BankKeys, Log: a.config.Logger}
	if a.config.KeySet != nil {
		settings.File, settings.Fetch = a.config.KeySet.File, a.fetchKeySet
	}
	return a.bankKeys.Use(settings)
}

// Refresh makes a signed request for the bank's key set, and fails unless a trusted key sealed the answer. With a
// KeySet, the Adapter follows it. Call it every few minutes, to hear of a key that the bank retires or withdraws.
func (a *Adapter) Refresh(ctx context.Context) (err error) {
	if a.config.KeySet != nil {
		err = a.bankKeys.Refresh(ctx)
	} else if answer, failed := a.fetchKeySet(ctx); failed != nil {
		err = failed
	} else {
		_, _, err = (&envelope.Verifier{Keys: a.keys, AppID: answer.AppID, RequestDigest: &answer.RequestDigest}).Response(&answer.Response)
	}
	if errors.Is(err, bankkeys.ErrNoKeySet) {
		return nil
	}
	return err
}

// BankKeys returns the keys that count, pinned or followed, each with its period.
func (a *Adapter) BankKeys() []envelope.TrustedKey { return slices.Clone(a.bankKeys.Trust().Keys()) }

// fetchKeySet needs no token, and leaves no evidence.
func (a *Adapter) fetchKeySet(ctx context.Context) (*bankkeys.Answer, error) {
	ctx, cancel := context.WithTimeout(ctx, keySetTimeout)
	defer cancel()
	unsigned := envelope.Request{Method: http.MethodGet, Target: keyset.Path, Header: http.Header{"Host": {a.gateway.Host}}}
	signed, err := envelope.SignRequest(unsigned, nil, a.config.AppID, a.config.Signer)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, signed.Method, a.origin+signed.Target, nil)
	if err != nil {
		return nil, err
	}
	request.Body = io.NopCloser(strings.NewReader("")) // as in sign, so that it is not sent twice
	for name, value := range signed.Header {
		request.Header.Set(name, value)
	}
	response, err := send(a.config.Transport, request, keySetTimeout)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.Header.Get(envelope.HeaderHead) == "" {
		return nil, unsealed(response)
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, keyset.MaxSize+1))
	if err != nil {
		return nil, fmt.Errorf("%w: the key set is cut: %w", envelope.ErrTruncated, err)
	}
	return &bankkeys.Answer{
		Authority: envelope.Authority(a.gateway.Host), AppID: signed.AppID, RequestDigest: signed.Digest(),
		Response: envelope.Response{Status: response.StatusCode, Head: response.Header.Get(envelope.HeaderHead), Seal: response.Header.Get(envelope.HeaderSeal), Body: body},
	}, nil
}
