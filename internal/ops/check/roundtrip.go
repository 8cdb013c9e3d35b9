package check

import (
	"context"
	"crypto"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/live/backends"
	"github.com/qifeng-gateway/qifeng/internal/partner/bankkeys"
	"github.com/qifeng-gateway/qifeng/internal/protocol/keyset"
	"github.com/qifeng-gateway/qifeng/internal/transport/secure"
)

// A roundTrip is an adapter's signed request for an encrypted answer, which needs no token and has
// no effect. It goes around the adapter, which keeps the cause of a failure from its caller.
type roundTrip struct {
	cfg    *config.Adapter
	opener *deviceOpener

	once     sync.Once
	head     *envelope.Head // once the seal has verified
	body     []byte
	err      error
	followed bool
	unopened error // why a device does not decrypt
}

func (r *roundTrip) trials() []trial {
	return []trial{
		{"gateway", r.trySeal, "Check gateway, tls, tlcp and tunnel. A bank that asks for a client certificate may just hang up without one."},
		{"decryption_key", r.tryDecryption, `List the key that the bank has for this app. "qifeng key inspect" prints a key's ID, to compare.`},
	}
}

// trySeal takes any sealed answer, since one comes only once a request has been admitted.
func (r *roundTrip) trySeal(ctx context.Context) (string, error) {
	r.once.Do(func() { r.err = r.make(ctx) })
	switch {
	case r.err != nil && !errors.Is(r.err, envelope.ErrDecryption):
		return "", r.err
	case r.followed:
		return "it accepts our signature, and its seal verifies under a new key, which the adapter will follow", nil
	}
	return "it accepts our signature, and its seal verifies", nil
}

func (r *roundTrip) tryDecryption(ctx context.Context) (string, error) {
	var check keyset.Check
	switch _, err := r.trySeal(ctx); {
	case r.unopened != nil:
		return "", hintedError{r.unopened, decryptionHint}
	case err != nil:
		return "", warnf("not tried, since the gateway gave no verified answer")
	case r.err != nil && r.cfg.DecryptionKeys == nil:
		return "", warnf("there is none, though the bank has an encryption key for this app; routes that encrypt will fail")
	case r.err != nil:
		return "", r.err
	case r.cfg.DecryptionKeys == nil:
		return "there is none, and the bank does not encrypt for this app", nil
	case r.head.Status == http.StatusForbidden && r.cfg.RequireEncryption:
		return "", hintedError{errors.New("the bank has no valid encryption key for this app"), "Send the bank the public half of decryption_key."}
	case !r.head.Encrypted() || json.Unmarshal(r.body, &check) != nil:
		return "", warnf("not tried, since the gateway gave no encrypted answer; it may have no encryption key for this app")
	}
	for _, id := range check.EncryptionKeys {
		if !slices.ContainsFunc(r.cfg.DecryptionKeys, func(key config.DecryptionKey) bool { return key.Public.ID().String() == id }) {
			return "", warnf("it decrypts the bank's answer, but the bank will turn to key %s, which is not listed", id)
		}
	}
	return "it decrypts the bank's answer", nil
}

// make follows the bank's key set as the adapter would, but saves nothing.
func (r *roundTrip) make(ctx context.Context) error {
	var decrypter crypto.Decrypter
	if keys, closeDevices, err := backends.OpenDecrypters(r.cfg.DecryptionKeys, r.opener.log); err != nil {
		r.unopened = err
	} else if keys != nil {
		defer closeDevices()
		decrypter = keys
	}
	answer, err := r.get(ctx, keyset.CheckPath)
	if err != nil {
		return err
	}
	verify := func(trust *bankkeys.Trust) (err error) {
		verifier := envelope.Verifier{Keys: envelope.NewKeyring(trust.Keys()...), AppID: answer.AppID, RequestDigest: &answer.RequestDigest, Decrypter: decrypter}
		r.head, r.body, err = verifier.Response(&answer.Response)
		return err
	}
	if err = verify(r.cfg.Trust); !errors.Is(err, envelope.ErrUntrustedKey) || r.cfg.KeySet == nil {
		return err
	}
	set, err := r.get(ctx, keyset.Path)
	if err != nil {
		return err
	}
	trust, err := r.cfg.Trust.Follow(set, time.Now())
	if err != nil {
		return err
	}
	r.followed = true
	return verify(trust)
}

func (r *roundTrip) sign(host, target string) (signed *envelope.SignedRequest, err error) {
	key := r.cfg.SigningKey
	sign := func(signer crypto.Signer) (err error) {
		signed, err = envelope.SignRequest(envelope.Request{Method: http.MethodGet, Target: target, Header: http.Header{"Host": {host}}}, nil, r.cfg.AppID, signer)
		return err
	}
	if key.Software != nil {
		err = sign(key.Software)
		return signed, err
	}
	for _, device := range key.Devices {
		if r.opener.use(key, device, func(s hsmpool.Signer) error { return sign(hsmpool.AsCryptoSigner(s)) }) == nil {
			return signed, nil
		}
	}
	return nil, hintedError{errors.New("not tried, since no device signs"), "Mend signing_key first."}
}

// get returns an answer that has a seal, which is still to be verified.
func (r *roundTrip) get(ctx context.Context, target string) (*bankkeys.Answer, error) {
	gateway, err := config.ParseServer(r.cfg.Gateway)
	if err != nil {
		return nil, err
	}
	signed, err := r.sign(gateway.Host, target)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, trialTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, signed.Method, r.cfg.Gateway, nil)
	if err != nil {
		return nil, err
	}
	if request.URL.Path = target; r.cfg.Tunnel != "" {
		request.URL = &url.URL{Scheme: "http", Host: r.cfg.Tunnel, Path: target}
	}
	for name, value := range signed.Header {
		request.Header.Set(name, value)
	}
	var response *http.Response
	_, err = r.opener.withKeys(r.cfg.TLCP, r.cfg.TLCPKeys, func() (_ string, err error) {
		way := secure.Client{TLS: r.cfg.TLS, TLCP: r.cfg.TLCP}.WayTo(request.URL)
		transport := &http.Transport{DialContext: way.DialContext, DialTLSContext: way.DialContext, DisableCompression: true, DisableKeepAlives: true}
		response, err = transport.RoundTrip(request) //nolint:bodyclose // it is, below
		return "", err
	})
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	answer := &bankkeys.Answer{
		Authority: envelope.Authority(gateway.Host), AppID: r.cfg.AppID, RequestDigest: signed.Digest(),
		Response: envelope.Response{Status: response.StatusCode, Head: response.Header.Get(envelope.HeaderHead), Seal: response.Header.Get(envelope.HeaderSeal)},
	}
	if refusal := envelope.Refusal(response.Header.Get(envelope.HeaderError)); refusal.Status() != 0 {
		return nil, fmt.Errorf("it refuses the request: %w", refusal)
	} else if answer.Head == "" {
		return nil, fmt.Errorf("%w: status %d", envelope.ErrUnsealed, response.StatusCode)
	}
	answer.Body, err = io.ReadAll(io.LimitReader(response.Body, envelope.MaxBody+1))
	return answer, err
}
