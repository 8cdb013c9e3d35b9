package check

import (
	"context"
	"crypto"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path/filepath"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/internal/auth/access"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/partner/tokenclient"
)

func adapterTrials(cfg *config.Adapter) []trial {
	trials := []trial{listenTrial("listen", cfg.Listen)}
	if cfg.Socket != "" {
		trials[0] = folderTrial("listen", filepath.Dir(cfg.Socket))
	}
	opener := new(deviceOpener)
	trials = append(trials, opener.trials("signing_key", cfg.SigningKey)...)
	trials = append(trials, periodsTrial("bank_keys", "Ask the bank for its present public key.", periodsOf(cfg.BankKeys)...))
	if cfg.TLS != nil {
		trials = append(trials, certificateTrials("tls", cfg.TLS.Certificates...)...)
	}
	if cfg.Evidence != nil {
		trials = append(trials, folderTrial("evidence.dir", cfg.Evidence.Dir))
	}
	if cfg.OAuth != nil {
		trials = append(trials, trial{"oauth", func(ctx context.Context) (string, error) { return tryTokenEndpoint(ctx, cfg.OAuth) },
			"Compare client_id, its secret or certificate, scope and binding with what the issuer has registered."})
	}
	return append(trials, trial{"gateway", func(ctx context.Context) (string, error) {
		request, err := signTrialRequest(cfg, opener)
		if err != nil {
			return "", err
		}
		return "it accepts our signature, and its seal verifies", tryGateway(ctx, cfg, request)
	}, "Check gateway, tls and tunnel. A bank that asks for a client certificate may just hang up without one."})
}

// tryTokenEndpoint has no user's token to exchange, so it gets only the client's own.
func tryTokenEndpoint(ctx context.Context, settings *tokenclient.Config) (string, error) {
	endpoint, err := config.ParseServer(settings.TokenEndpoint)
	if err != nil {
		return "", err
	}
	if found, err := reach(ctx, endpoint, settings.TLS); err != nil || !settings.ClientCredentials {
		return found, err
	}
	client, err := tokenclient.New(*settings)
	if err != nil {
		return "", err
	}
	_, err = client.Token(ctx, "")
	return "the issuer gives a token", err
}

// signTrialRequest asks for the gateway's metadata, which needs no token and has no effect.
func signTrialRequest(cfg *config.Adapter, opener *deviceOpener) (signed *envelope.SignedRequest, err error) {
	gateway, err := config.ParseServer(cfg.Gateway)
	if err != nil {
		return nil, err
	}
	sign := func(key crypto.Signer) (err error) {
		request := envelope.Request{Method: http.MethodGet, Target: access.MetadataPath, Header: http.Header{"Host": {gateway.Host}}}
		signed, err = envelope.SignRequest(request, nil, cfg.AppID, key)
		return err
	}
	if cfg.SigningKey.Software != nil {
		err = sign(cfg.SigningKey.Software)
		return signed, err
	}
	for _, device := range cfg.SigningKey.Devices {
		if opener.use(cfg.SigningKey, device, func(s hsmpool.Signer) error { return sign(hsmpool.AsCryptoSigner(s)) }) == nil {
			return signed, nil
		}
	}
	return nil, hintedError{errors.New("not tried, since no device signs"), "Mend signing_key first."}
}

// tryGateway takes any sealed answer, since one comes only once a request has been
// admitted. It goes around the adapter, which keeps the cause of a failure from its caller.
func tryGateway(ctx context.Context, cfg *config.Adapter, signed *envelope.SignedRequest) error {
	ctx, cancel := context.WithTimeout(ctx, trialTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, signed.Method, cfg.Gateway, nil)
	if err != nil {
		return err
	}
	if request.URL.Path = signed.Target; cfg.Tunnel != "" {
		request.URL = &url.URL{Scheme: "http", Host: cfg.Tunnel, Path: signed.Target}
	}
	for name, value := range signed.Header {
		request.Header.Set(name, value)
	}
	response, err := (&http.Transport{TLSClientConfig: cfg.TLS, DisableCompression: true, DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	answer := envelope.Response{Status: response.StatusCode, Head: response.Header.Get(envelope.HeaderHead), Seal: response.Header.Get(envelope.HeaderSeal)}
	if refusal := envelope.Refusal(response.Header.Get(envelope.HeaderError)); refusal.Status() != 0 {
		return fmt.Errorf("it refuses the request: %w", refusal)
	} else if answer.Head == "" {
		return fmt.Errorf("%w: status %d", envelope.ErrUnsealed, response.StatusCode)
	}
	if answer.Body, err = io.ReadAll(io.LimitReader(response.Body, envelope.MaxBody+1)); err != nil {
		return err
	}
	verifier := envelope.Verifier{Keys: envelope.NewKeyring(cfg.BankKeys...), AppID: cfg.AppID, RequestDigest: new(signed.Digest()), Decrypter: cfg.Decrypter}
	_, _, err = verifier.Response(&answer)
	return err
}
