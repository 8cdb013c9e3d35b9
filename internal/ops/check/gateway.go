package check

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/auth/policy"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/live"
	"github.com/qifeng-gateway/qifeng/internal/live/backends"
	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
	"github.com/qifeng-gateway/qifeng/internal/state/revocation"
	"github.com/qifeng-gateway/qifeng/internal/state/storerpc"
	"github.com/qifeng-gateway/qifeng/internal/transport/secure"
	"github.com/qifeng-gateway/qifeng/ledger"
)

func gatewayTrials(cfg *live.Gateway, log *slog.Logger) []trial {
	opener := &deviceOpener{log: progressLog(log)}
	trials := slices.Concat([]trial{listenTrial("listen", cfg.Listen)}, channelTrials(cfg, opener), monitoringTrials(cfg), signingTrials(cfg.Signing, opener), ledgerTrials(cfg, log))
	trials = append(trials, revocationsTrial(cfg, log), folderTrial("audit.dir", cfg.Audit.Dir), policyTrial(cfg))
	for _, name := range slices.Sorted(maps.Keys(cfg.Issuers)) {
		trials = append(trials, issuerTrial(cfg, name))
	}
	trials = append(trials, serviceTrials(cfg, log)...)
	for _, route := range cfg.Routes {
		trials = append(trials, opener.tlcpTrials("route "+route.Path+" tlcp", route.TLCP, cfg.RouteKeys)...)
		for _, server := range route.Upstreams() {
			name := "route " + route.Path
			if route.Gathers() {
				name += ", server " + server.Server.Name
			}
			trials = append(trials, trial{name, func(ctx context.Context) (string, error) {
				return opener.withKeys(server.TLCP, cfg.RouteKeys, func() (string, error) { return tryUpstream(ctx, cfg, server) })
			}, `Check the path in upstream, and that the server has the context key of this very host and port, from "qifeng key derive".`})
		}
		trials = append(trials, searchTrials(cfg, route)...)
	}
	for _, gap := range cfg.AmountGaps() {
		trials = append(trials, trial{"amounts", func(context.Context) (string, error) { return "", errors.New(gap) },
			"Calls that name an amount there are refused until it has a currency, and their caller a daily total: see docs/operators/amounts.md."})
	}
	for _, id := range slices.Sorted(maps.Keys(cfg.Apps)) {
		trials = append(trials, trial{name: "app " + id, try: func(context.Context) (string, error) { return tryApp(cfg, id) }})
	}
	return trials
}

func channelTrials(cfg *live.Gateway, opener *deviceOpener) (trials []trial) {
	if own := cfg.Channel.Certificate; own != nil {
		trials = certificateTrials("channel.tls", *own)
	}
	trials = append(trials, opener.tlcpTrials("channel.tlcp", cfg.Channel.TLCP, cfg.ListenerKeys)...)
	if clients := cfg.Channel.Clients; clients != nil && clients.CRLs != nil {
		trials = append(trials, trial{"channel.clients.crls", clients.CRLs.Probe,
			"Fetch a new CRL before each nextUpdate, by a job or by fetch_crls. Until then, that CA's clients get 503."})
	}
	return trials
}

// monitoringTrials only warn of the collector, as calls go on without it.
func monitoringTrials(cfg *live.Gateway) (trials []trial) {
	if admin := cfg.Admin; admin != nil {
		if trials = append(trials, listenTrial("admin.listen", admin.Listen)); admin.TLS != nil {
			trials = append(trials, certificateTrials("admin.tls", admin.TLS.Certificates...)...)
		}
	}
	if collector := cfg.Tracing; collector != nil {
		trials = append(trials, trial{name: "tracing", try: func(ctx context.Context) (string, error) {
			found, err := reach(ctx, collector.Endpoint, secure.Client{TLS: collector.TLS})
			if err != nil {
				return "", warnf("%w\nhint: %s", err, hintFor(err, "Check tracing.endpoint."))
			}
			return found, nil
		}})
	}
	return trials
}

func signingTrials(signing config.Signing, opener *deviceOpener) []trial {
	var periods []envelope.Validity
	var devices []trial
	for i, key := range signing.Keys {
		if periods = append(periods, key.Validity); !key.Expired() {
			devices = append(devices, opener.trials(fmt.Sprintf("signing.keys[%d]", i), key.SigningKey)...)
		}
	}
	return append([]trial{periodsTrial("signing.keys", "Add a key whose not_before and not_after cover the present.", periods...)}, devices...)
}

func ledgerTrials(cfg *live.Gateway, log *slog.Logger) []trial {
	if cfg.Redis != nil {
		return []trial{{"redis", func(ctx context.Context) (string, error) {
			store, err := backends.OpenAsGuest(cfg, false, log)
			if err != nil {
				return "", err
			}
			return "it answers, and its settings are accepted", readAndClose(ctx, cfg, store)
		}, "docs/operators/ledger.md has the settings and the rights that Redis needs."}}
	}
	return []trial{folderTrial("state_dir", cfg.StateDir), {"ledger", func(ctx context.Context) (string, error) { return tryEmbeddedStore(ctx, cfg) },
		`Run "qifeng ledger check", which says more.`}}
}

// readAndClose reads the revocations, without which a gateway serves nobody.
func readAndClose(ctx context.Context, cfg *live.Gateway, store backends.GuestStore) error {
	_, err := revocation.NewTable(store, cfg.Vault).Read(ctx)
	return errors.Join(err, store.Close())
}

// tryEmbeddedStore never opens it, as the lock would keep a gateway from starting.
func tryEmbeddedStore(ctx context.Context, cfg *live.Gateway) (string, error) {
	existing := nearestExisting(cfg.StateDir)
	disk, err := vfs.Default.GetDiskUsage(existing)
	if err != nil {
		return "", err
	}
	free := fmt.Sprintf("%d MiB are free", disk.AvailBytes>>20)
	if disk.AvailBytes < uint64(cfg.Ledger.DiskReserve) {
		return "", hintedError{errors.New(free + ", which is less than ledger.disk_reserve"), "Make room on that disk. Until then, requests get 503."}
	}
	if running, err := storerpc.Dial(cfg.StateDir); err == nil {
		return "a running gateway has it open, and " + free, readAndClose(ctx, cfg, running)
	} else if !errors.Is(err, storerpc.ErrNoGateway) {
		return "", err
	}
	if existing == cfg.StateDir {
		if store, err := pebble.Peek(cfg.StateDir, vfs.Default); err != nil || store.Exists {
			return "there is a store, and " + free, err
		}
	}
	return "", warnf("there is no store yet, so the gateway will refuse requests for its first %s", cfg.Limits.ClockWindow)
}

// policyTrial wants a decision, and does not mind which.
func policyTrial(cfg *live.Gateway) trial {
	question := policy.Question{
		Subject: &policy.Entity{Type: identity.Service, ID: identity.ServicePrefix + "qifeng-check", Properties: policy.SubjectProperties},
		Action:  "discover", Resource: policy.Entity{Type: "route", ID: cfg.Routes[0].Path}, Context: policy.ContextProperties,
	}
	return trial{"policy", func(ctx context.Context) (string, error) {
		_, err := cfg.PDP.Decide(ctx, []policy.Question{question})
		return cfg.PDP.Version() + " decides", err
	}, `Check the server's url, paths and token. "qifeng policy test" puts fuller questions to it.`}
}

// tryApp only warns, so that one partner's lapse does not hold up a deployment.
func tryApp(cfg *live.Gateway, id string) (string, error) {
	kind, periods := "signing keys", periodsOf(cfg.Apps[id].SigningKeys)
	if len(periods) == 0 {
		for _, key := range cfg.Apps[id].APIKeys {
			kind, periods = "API keys", append(periods, key.Validity)
		}
	}
	found, err := coverage(periods...)
	var lapses []string
	if err != nil {
		lapses = append(lapses, "its "+kind+" are "+err.Error())
	}
	if keys := cfg.Apps[id].EncryptionKeys; len(keys) > 0 {
		if _, err := coverage(periodsOf(keys)...); err != nil {
			lapses = append(lapses, "its encryption keys are "+err.Error())
		}
	}
	for _, service := range cfg.Partners[id].Services {
		if _, err := coverage(envelope.Validity{NotAfter: service.NotAfter}); err != nil {
			lapses = append(lapses, "the grant of "+service.Caller.Subject+" is "+err.Error())
		}
	}
	if !cfg.Dev && cfg.Gateway.Partners[id].KeyStorage == "" {
		lapses = append(lapses, `where its keys are is not recorded, so they count as in hardware; "qifeng app renew --key-storage" records it`)
	}
	if slices.Sort(lapses); lapses != nil {
		return "", warnf("%s", strings.Join(slices.Compact(lapses), "\n"))
	}
	return "its " + kind + " are " + found, nil
}

// revocationsTrial warns of what is revoked, which would otherwise look like a fault of the partner's.
func revocationsTrial(cfg *live.Gateway, log *slog.Logger) trial {
	const most = 20
	return trial{name: "revocations", try: func(ctx context.Context) (string, error) {
		var list revocation.List
		err := backends.Peek(cfg, log, func(records ledger.Records) (err error) {
			list, err = revocation.NewTable(records, cfg.Vault).Read(ctx)
			return err
		})
		if err != nil {
			return "", warnf("they cannot be read: %w", err) // the ledger's own trial gives the verdict
		}
		entries := list.InForce()
		if len(entries) == 0 {
			return "nothing is revoked", nil
		}
		text := fmt.Sprintf(`%d in force; "qifeng revoke --list" says more`, len(entries))
		for _, e := range entries[max(0, len(entries)-most):] {
			text += fmt.Sprintf("\n%s, since %s", e.Target, e.At.Format(time.RFC3339))
		}
		return "", warnf("%s", text)
	}}
}
