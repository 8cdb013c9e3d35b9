package check

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/partner/tokenclient"
	"github.com/qifeng-gateway/qifeng/internal/transport/secure"
)

func adapterTrials(cfg *config.Adapter, log *slog.Logger) []trial {
	trials := []trial{listenTrial("listen", cfg.Listen)}
	if cfg.Socket != "" {
		trials[0] = folderTrial("listen", filepath.Dir(cfg.Socket))
	}
	opener := &deviceOpener{log: progressLog(log)}
	trials = append(trials, opener.trials("signing_key", cfg.SigningKey)...)
	trials = append(trials, periodsTrial("bank_keys", "Ask the bank for its present public key.", periodsOf(cfg.Trust.Keys())...))
	if cfg.TLS != nil {
		trials = append(trials, certificateTrials("tls", cfg.TLS.Certificates...)...)
	}
	trials = append(trials, opener.tlcpTrials("tlcp", cfg.TLCP, cfg.TLCPKeys)...)
	if cfg.Evidence != nil {
		trials = append(trials, folderTrial("evidence.dir", cfg.Evidence.Dir))
	}
	if cfg.OAuth != nil {
		trials = append(trials, trial{"oauth", func(ctx context.Context) (string, error) {
			return opener.withKeys(cfg.OAuth.TLCP, cfg.TLCPKeys, func() (string, error) { return tryTokenEndpoint(ctx, cfg.OAuth) })
		}, "Compare client_id, its secret or certificate, scope and binding with what the issuer has registered."})
	}
	if cfg.Admin.Listen != "" {
		trials = append(trials, listenTrial("admin.listen", cfg.Admin.Listen))
	}
	if cfg.KeySet != nil {
		trials = append(trials, keySetFileTrial(cfg.KeySet.File))
	}
	return append(trials, (&roundTrip{cfg: cfg, opener: opener}).trials()...)
}

// keySetFileTrial only warns, since an adapter that cannot save what it follows still serves.
func keySetFileTrial(path string) trial {
	return trial{name: "key_set.file", try: func(context.Context) (string, error) {
		probe, err := os.CreateTemp(filepath.Dir(path), ".qifeng-check-*")
		if err != nil {
			return "", warnf("%s cannot be written, so a restart would forget the bank's new and withdrawn keys; name another place", path)
		}
		return path + " can be written", errors.Join(probe.Close(), os.Remove(probe.Name()))
	}}
}

// tryTokenEndpoint has no user's token to exchange, so it gets only the client's own.
func tryTokenEndpoint(ctx context.Context, settings *tokenclient.Config) (string, error) {
	endpoint, err := config.ParseServer(settings.TokenEndpoint)
	if err != nil {
		return "", err
	}
	way := secure.Client{TLS: settings.TLS, TLCP: settings.TLCP}.WayTo(endpoint)
	if found, err := reachBy(ctx, endpoint, way.Dial); err != nil || !settings.ClientCredentials {
		return found, err
	}
	client, err := tokenclient.New(*settings)
	if err != nil {
		return "", err
	}
	_, err = client.Token(ctx, "")
	return "the issuer gives a token", err
}
