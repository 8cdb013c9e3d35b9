// Package partner is what a partner runs: the adapter, one signed call, and the explanation of a refused one.
package partner

import (
	"log/slog"

	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/live/backends"
	"github.com/qifeng-gateway/qifeng/internal/transport/tlcp"
	"github.com/qifeng-gateway/qifeng/proxy/adapter"
)

// openAdapterConfig is AdapterConfig with its devices open.
func openAdapterConfig(cfg *config.Adapter, log *slog.Logger) (_ adapter.Config, closeDevices func(), _ error) {
	settings := AdapterConfig(cfg, log)
	decrypters, closeDecrypters, err := backends.OpenDecrypters(cfg.DecryptionKeys, log)
	if err != nil {
		return settings, nil, err
	} else if decrypters != nil {
		settings.Decrypter = decrypters
	}
	if settings.Signer != nil {
		return settings, closeDecrypters, nil
	}
	backends.WarnIfSimulated(cfg.SigningKey, log)
	signer, err := backends.OpenSigner(cfg.SigningKey, nil, hsmpool.PoolOptions{Logger: log})
	if err != nil {
		closeDecrypters()
		return settings, nil, err
	}
	settings.Signer = hsmpool.AsCryptoSigner(signer)
	return settings, func() { signer.Close(); closeDecrypters() }, nil
}

// AdapterConfig has a Signer and a Decrypter only if their keys are in software. TLCP keys in devices must be open by now.
func AdapterConfig(cfg *config.Adapter, log *slog.Logger) adapter.Config {
	c := adapter.Config{
		Gateway:           cfg.Gateway,
		AppID:             cfg.AppID,
		Signer:            cfg.SigningKey.Software,
		BankKeys:          cfg.BankKeys,
		Decrypter:         cfg.Decrypter,
		RequireEncryption: cfg.RequireEncryption,
		SignHeaders:       cfg.SignHeaders,
		Evidence:          usableEvidence(cfg, log),
		TLS:               cfg.TLS,
		TLCP:              adapterTLCP(cfg.TLCP),
		Tunnel:            cfg.Tunnel,
		MaxRequestBody:    int(cfg.Limits.RequestBody),
		MaxSilence:        cfg.Limits.Silence.Duration,
		ResumeFor:         cfg.Limits.Resume.Duration,
		HoldArtifacts:     cfg.HoldArtifacts,
		IgnoreMessageIDs:  cfg.IgnoreMessageIDs,
		MaxHeld:           int(cfg.Limits.Held),
		Logger:            log,
	}
	if o := cfg.OAuth; o != nil {
		c.OAuth = &adapter.OAuth{
			TokenEndpoint: o.TokenEndpoint, ClientID: o.ClientID, ClientSecret: o.ClientSecret, TLS: o.TLS, TLCP: adapterTLCP(o.TLCP),
			ClientCredentials: o.ClientCredentials, TokenExchange: o.TokenExchange, Scope: o.Scope, Resource: o.Resource, Audience: o.Audience,
			CertificateBound: o.CertificateBound, DPoPKey: o.DPoPKey,
		}
	}
	if cfg.KeySet != nil {
		c.KeySet = &adapter.KeySet{File: cfg.KeySet.File}
	}
	for _, route := range cfg.Routes {
		c.Routes = append(c.Routes, adapter.Route{Path: route.Path, Kind: adapter.Kind(route.Kind), RootCard: route.RootCard})
	}
	return c
}

func adapterTLCP(c *tlcp.Config) *adapter.TLCPConfig {
	if c == nil {
		return nil
	}
	d := c.Dialect
	settings := &adapter.TLCPConfig{
		RootCAs: c.RootCAs, ServerName: c.ServerName, Sign: adapter.TLCPCertificate(c.Sign), Encrypt: adapter.TLCPCertificate(c.Encrypt),
		SignTranscript: d.SignTranscript, PrefixECDHE: d.PrefixECDHE, OneCertificate: d.OneCertificate, NoExtensions: d.NoExtensions,
	}
	for _, suite := range c.CipherSuites {
		settings.CipherSuites = append(settings.CipherSuites, uint16(suite))
	}
	return settings
}
