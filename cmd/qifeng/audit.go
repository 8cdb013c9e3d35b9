package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/files/durable"
	"github.com/qifeng-gateway/qifeng/internal/files/keyfile"
	"github.com/qifeng-gateway/qifeng/internal/state/audit"
	"github.com/qifeng-gateway/qifeng/ledger"
)

type auditCommand struct {
	Verify  auditVerifyCommand  `cmd:"" help:"Check every link and seal. Exits 0 if intact, 1 if not, 3 if entries have stayed unsealed, 2 on wrong usage."`
	Search  auditSearchCommand  `cmd:"" help:"List calls, or who received their results. Exits 1 if the log is not intact."`
	Changes auditChangesCommand `cmd:"" help:"List revocations, reloads, pins and registrations, and who made them. Exits 1 if the log is not intact."`
	Prove   auditProveCommand   `cmd:"" help:"Check the partner's signature of a request, and print what it signed. Exits 1 if that fails."`
	Forget  auditForgetCommand  `cmd:"" help:"Accept that a chain is cut or gone, so that the ledger is not compared with it. That is recorded."`
	Export  auditExportCommand  `cmd:"" help:"Write all that is sealed, or a checkpoint of it, to a new file."`
}

type auditFlags struct {
	Config string   `short:"c" placeholder:"FILE" help:"The gateway.yaml, for its audit folder, its signing keys and its ledger."`
	Key    []string `sep:"none" placeholder:"PUB.pem" help:"A public key of the bank's. Repeat it for a log that spans a rotation."`
	Paths  []string `arg:"" optional:"" sep:"none" name:"path" help:"Exports or audit folders, in place of the config's."`
}

// An auditSource is a log, and what the flags let it be compared with.
type auditSource struct {
	audit.Source
	config *config.Gateway // or nil
	// unreadLedger says why there are no Heads, and waiting how many changes are in the ledger's inbox.
	unreadLedger error
	waiting      int
}

// consultLedger is only for a gateway's own folder. A copy or an export would be behind the ledger.
func (s *auditSource) consultLedger(ctx context.Context, log *slog.Logger) {
	err := peekAtLedger(s.config, log, func(records ledger.Records) (err error) {
		book := audit.Ledger{Records: records, Vault: s.config.Ledger.Vault}
		s.Heads, err = book.Heads(ctx)
		waiting, failure := book.Waiting(ctx)
		s.waiting = len(waiting)
		return errors.Join(err, failure)
	})
	if err != nil && !errors.Is(err, errNoStore) {
		s.unreadLedger = err
		fmt.Fprintln(os.Stderr, "the ledger cannot be read, so a cut tail or a removed chain may go unnoticed:", err)
	}
}

func (f *auditFlags) source(ctx context.Context, log *slog.Logger) (auditSource, error) {
	source := auditSource{Source: audit.Source{Paths: f.Paths}}
	if f.Config == "" && (len(f.Key) == 0 || len(f.Paths) == 0) {
		return source, errors.New("give -c gateway.yaml, or else --key and an export or audit folder")
	}
	var trusted []envelope.TrustedKey
	for _, path := range f.Key {
		key, err := keyfile.Public(path)
		if err != nil {
			return source, fmt.Errorf("--key: %w", err)
		}
		trusted = append(trusted, envelope.TrustedKey{Key: key})
	}
	if f.Config != "" {
		cfg, err := config.LoadGateway(f.Config)
		if err != nil {
			return source, err
		}
		for _, k := range cfg.Signing.Keys {
			if k.Software != nil {
				if k.Public, err = envelope.NewPublicKey(k.Software.Public()); err != nil {
					return source, err
				}
			}
			trusted = append(trusted, envelope.TrustedKey{Key: k.Public, Validity: k.Validity})
		}
		if source.config = cfg; len(f.Paths) == 0 {
			source.Paths = []string{cfg.Audit.Dir}
			source.consultLedger(ctx, log)
		}
	}
	source.Keys = envelope.NewKeyring(trusted...)
	return source, nil
}

type auditVerifyCommand struct {
	auditFlags
	Checkpoint  []string      `sep:"none" placeholder:"FILE" help:"Require all that this checkpoint, or earlier export, covers."`
	MaxUnsealed time.Duration `default:"2m" help:"How long an entry may have waited for its seal."`
	JSON        bool          `help:"Print a line of JSON for each chain."`
}

func (c *auditVerifyCommand) Run(ctx context.Context, log *slog.Logger) error {
	source, err := c.source(ctx, log)
	if err != nil {
		return exitError{exitUsage, err}
	}
	source.Checkpoints = c.Checkpoint
	began := time.Now() // reading a long log takes a while
	report, err := source.Verify(nil)
	if err != nil {
		return exitError{exitUsage, err}
	}
	if err := errors.Join(printChains(report.Chains, c.JSON), report.Err()); err != nil {
		return err
	}
	if source.unreadLedger != nil {
		return usage("the log was not compared with the ledger; to do without that, name the audit folder after the flags")
	}
	for _, chain := range report.Chains {
		if chain.Overdue(began, c.MaxUnsealed) {
			return exitError{exitIncomplete, fmt.Errorf("intact as far as it is sealed, but chain %s has had no seal for its %d entries since %s.\n"+
				"Its signer or gateway is down, or it was cut, or its seals were removed", chain.Name, chain.Unsealed, chain.UnsealedSince.Format(time.RFC3339))}
		}
	}
	fmt.Fprintln(os.Stderr, "intact:", describeChains(report.Chains))
	for _, head := range report.Elsewhere {
		fmt.Fprintln(os.Stderr, printable(fmt.Sprintf("The ledger also has chain %s, in %s on %s. Verify it there.", head.Chain, head.Dir, head.Host)))
	}
	for _, chain := range report.Chains {
		if chain.Noted == 0 && len(c.Checkpoint) == 0 {
			fmt.Fprintf(os.Stderr, "No ledger confirms chain %s. Without --checkpoint, a cut tail or a removed chain would not be noticed.\n", chain.Name)
		}
	}
	return nil
}

type auditExportCommand struct {
	File string `arg:"" help:"The file to create."`
	auditFlags
	Checkpoint bool `help:"Write only each chain's last sealed position, to be kept out of the gateway's reach."`
}

func (c *auditExportCommand) Run(ctx context.Context, log *slog.Logger) error {
	source, err := c.source(ctx, log)
	if err != nil {
		return exitError{exitUsage, err}
	}
	write, done := source.Export, "exported:"
	if c.Checkpoint {
		write, done = source.Checkpoint, "the checkpoint covers:"
	}
	var report *audit.Report
	if err := durable.Create(c.File, 0o600, func(w io.Writer) (err error) {
		report, err = write(w)
		return err
	}); err != nil {
		return fmt.Errorf("nothing was exported: %w", err)
	}
	_, err = fmt.Println(done, describeChains(report.Chains))
	return err
}
