package auditlog

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/emmansun/gmsm/sm3"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/files/durable"
	"github.com/qifeng-gateway/qifeng/internal/files/keyfile"
	"github.com/qifeng-gateway/qifeng/internal/live"
	"github.com/qifeng-gateway/qifeng/internal/ops/console"
	"github.com/qifeng-gateway/qifeng/internal/state/audit"
	"github.com/qifeng-gateway/qifeng/internal/state/vault"
)

// A Claim is the flags of "qifeng audit prove".
type Claim struct {
	Request, Out          string
	PartnerKey, LedgerKey []string
	Body                  *string
}

// Prove checks a partner's signature, and prints what it signed.
func (l Log) Prove(ctx context.Context, c Claim) error {
	source, err := l.Open(ctx)
	if err != nil {
		return console.Usage(err)
	}
	call, err := c.find(source.Source)
	if err != nil {
		return err
	}
	ledgerKeys, partnerKeys, err := c.keys(source.config, call.App)
	if err != nil {
		return console.Usage(err)
	}
	proof, err := openProof(call, ledgerKeys)
	if errors.As(err, new(vault.UnknownKeyError)) {
		return console.Usagef("%w; give it with --ledger-key", err)
	} else if err != nil {
		return err
	}
	if err := proof.Verify(partnerKeys); errors.Is(err, audit.ErrNoPartnerKey) {
		return console.Usagef("%w; give it with --partner-key", err)
	} else if err != nil {
		return err
	}
	if err := c.checkBody(proof); err != nil {
		return err
	}
	fmt.Fprintf(os.Stderr, "proved: the key %s of the app %s signed the request %s\n", proof.Line("key-id"), proof.Line("app-id"), call.Request)
	return c.show(proof)
}

// find does not mind damage elsewhere in the log, since a signature stands on its own.
func (c Claim) find(source audit.Source) (found *audit.Call, _ error) {
	_, err := source.Search(audit.Query{Request: c.Request}, func(r *audit.Record) error {
		if found != nil && found.Request != r.Request {
			return fmt.Errorf("both %s and %s begin so", found.Request, r.Request)
		}
		found = &r.Call
		return nil
	})
	if err != nil {
		return nil, console.Usage(err)
	} else if found == nil {
		return nil, fmt.Errorf("the log has no request %s", c.Request)
	}
	return found, nil
}

func (c Claim) keys(cfg *live.Gateway, app string) (ledger []*vault.Vault, partner []*envelope.PublicKey, err error) {
	if partner, err = keyfile.Publics("--partner-key", c.PartnerKey); err != nil {
		return nil, nil, err
	}
	for _, path := range c.LedgerKey {
		key, err := keyfile.Secret[vault.Key](path)
		if err != nil {
			return nil, nil, fmt.Errorf("--ledger-key: %w", err)
		}
		ledger = append(ledger, vault.New(*key))
	}
	if cfg != nil {
		ledger = append(ledger, cfg.Vault)
	} else if ledger == nil {
		return nil, nil, errors.New("the request is encrypted in the log; give -c or --ledger-key")
	}
	if cfg != nil && cfg.Apps[app] != nil {
		for _, k := range cfg.Apps[app].SigningKeys {
			partner = append(partner, k.Key)
		}
	}
	return ledger, partner, nil
}

func openProof(call *audit.Call, keys []*vault.Vault) (proof *audit.Proof, err error) {
	for _, key := range keys {
		if proof, err = call.Proof(key); !errors.As(err, new(vault.UnknownKeyError)) {
			break
		}
	}
	return proof, err
}

func (c Claim) checkBody(proof *audit.Proof) error {
	if c.Body == nil {
		return nil
	}
	body, err := os.ReadFile(*c.Body)
	if err != nil {
		return console.Usage(err)
	} else if envelope.Digest(sm3.Sum(body)).String() != proof.Line("body-digest") {
		return fmt.Errorf("%s is not the body that was signed; it must be the same to the byte, with or without a final newline", *c.Body)
	}
	return nil
}

func (c Claim) show(proof *audit.Proof) error {
	if c.Out == "" {
		_, err := os.Stdout.Write(proof.Base)
		return err
	}
	if err := os.MkdirAll(c.Out, 0o700); err != nil {
		return err
	}
	return errors.Join(
		durable.Create(filepath.Join(c.Out, "base"), 0o600, durable.Bytes(proof.Base)),
		durable.Create(filepath.Join(c.Out, "signature.der"), 0o600, durable.Bytes(proof.Signature.DER())))
}
