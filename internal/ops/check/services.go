package check

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"net/url"
	"slices"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/internal/auth/oauth"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/live"
	"github.com/qifeng-gateway/qifeng/internal/live/backends"
	"github.com/qifeng-gateway/qifeng/internal/ops/builtin"
	"github.com/qifeng-gateway/qifeng/internal/transport/secure"
)

// serviceTrials do not try what "qifeng serve" would start itself, since it need not be running.
func serviceTrials(cfg *live.Gateway, log *slog.Logger) (trials []trial) {
	s := cfg.Services
	if s.NeedDatabase() {
		trials = append(trials, trial{"services.database", func(ctx context.Context) (string, error) { return builtin.TryDatabase(ctx, cfg, log) },
			"docs/operators/services.md has the settings and the rights that PostgreSQL needs."})
	}
	if s.Dispatch != nil {
		trials = append(trials, listenerTrials("services.dispatch", s.Dispatch.Listener)...)
		for _, name := range slices.Sorted(maps.Keys(s.Dispatch.Operations)) {
			op := s.Dispatch.Operations[name]
			trials = append(trials, trial{"worker " + name, unlessSample(s, op.Worker.String(), func(ctx context.Context) (string, error) {
				return reach(ctx, op.Worker, secure.Client{TLS: op.TLS})
			}), "Start the worker, or correct its URL. Until then its tasks are retried, and then go to the manual queue."})
		}
	}
	if s.Tokens != nil {
		trials = append(trials, tokenTrials(s, log)...)
	}
	if s.Assets != nil {
		trials = append(trials, assetTrials(s.Assets)...)
	}
	if s.Payments != nil {
		trials = append(trials, paymentTrials(s, log)...)
	}
	return trials
}

func paymentTrials(s config.Services, log *slog.Logger) []trial {
	p := s.Payments
	trials := append(slices.Concat(listenerTrials("services.payments", p.Listener), listenerTrials("services.payments.approval", p.Approval.Listener)),
		trial{"services.payments.proof_key", func(context.Context) (string, error) {
			signer, err := backends.OpenSigner(p.ProofKey, nil, hsmpool.PoolOptions{Logger: log})
			if err != nil {
				return "", err
			}
			defer signer.Close()
			return "it is ready to sign", signer.Ready()
		}, "docs/operators/hsm.md says how a key is given."},
		trial{"approvers' provider", unlessSample(s, p.Approval.Issuer, func(ctx context.Context) (string, error) {
			return "its metadata was read", builtin.TrySignIn(ctx, p.Approval)
		}), "Compare services.payments.approval.sign_in.issuer with the provider's metadata."},
		trial{"payment core", unlessSample(s, p.Core.URL.String(), func(ctx context.Context) (string, error) {
			return reach(ctx, p.Core.URL, secure.Client{TLS: p.Core.TLS})
		}), "Start the core, or correct its URL. A payment that does not reach it waits for reconciliation."})
	if hook := p.Approval.Webhook; hook != nil {
		trials = append(trials, trial{"approval webhook", unlessSample(s, hook.String(), func(ctx context.Context) (string, error) {
			return reach(ctx, hook, secure.Client{TLS: p.Approval.WebhookTLS})
		}), "Start its receiver, or correct its URL. Until then approvers are not told of drafts."})
	}
	return trials
}

func assetTrials(s *config.Assets) []trial {
	return append(listenerTrials("services.assets", s.Listener), trial{"services.assets", func(ctx context.Context) (found string, err error) {
		if s.Webhook != nil {
			_, err = reach(ctx, s.Webhook, secure.Client{TLS: s.WebhookTLS})
		}
		return fmt.Sprintf("its directory has %d applications", len(s.Applications)), err
	}, "Start the webhook's receiver, or correct its URL."})
}

func listenerTrials(name string, l config.Listener) []trial {
	trials := []trial{listenTrial(name+".listen", l.Address)}
	if l.TLS != nil {
		trials = append(trials, certificateTrials(name+".tls", l.TLS.Certificates...)...)
	}
	return trials
}

func tokenTrials(s config.Services, log *slog.Logger) []trial {
	var periods []envelope.Validity
	for _, key := range s.Tokens.Keys {
		periods = append(periods, key.Validity)
	}
	trials := append(listenerTrials("services.tokens", s.Tokens.Listener),
		periodsTrial("services.tokens.keys", "Add a key whose not_before and not_after cover the present.", periods...),
		trial{"services.tokens", func(context.Context) (string, error) {
			return "it can sign a token", builtin.TryTokenKeys(s.Tokens, log)
		}, "docs/operators/token-service.md says how its keys are given."})
	if provider := s.Tokens.Provider; provider != nil {
		trials = append(trials, trial{"identity provider", unlessSample(s, provider.Issuer, oauth.NewIssuer(*provider).Probe),
			"Compare services.tokens.identity_provider with the provider's metadata."})
	}
	return trials
}

func unlessSample(s config.Services, location string, try func(context.Context) (string, error)) func(context.Context) (string, error) {
	if server, err := url.Parse(location); err == nil && s.Sample != nil && server.Host == s.Sample.Address {
		return func(context.Context) (string, error) { return "it is the sample, which is not tried", nil }
	}
	return try
}

// issuerTrial wants the gateway's own token service and its entry under issuers to agree.
func issuerTrial(cfg *live.Gateway, name string) trial {
	own, entry := cfg.Services.Tokens, cfg.Gateway.Issuers[name]
	if own == nil || own.Issuer != entry.Issuer.Issuer {
		return trial{"issuer " + name, cfg.Issuers[name].Probe, "Compare jwks or introspection with the issuer's metadata. Status 401 means the gateway's client ID or secret."}
	}
	return trial{"issuer " + name, func(context.Context) (string, error) {
		if own.Audience != entry.Audience {
			return "", fmt.Errorf("its audience is %s, and the token service issues for %s", entry.Audience, own.Audience)
		}
		return "it is the token service of this config", nil
	}, "Give both the same audience."}
}
