// Package auditlog verifies, searches and exports the audit log, also beside a running gateway.
package auditlog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/files/durable"
	"github.com/qifeng-gateway/qifeng/internal/files/keyfile"
	"github.com/qifeng-gateway/qifeng/internal/live"
	"github.com/qifeng-gateway/qifeng/internal/live/backends"
	"github.com/qifeng-gateway/qifeng/internal/ops/console"
	"github.com/qifeng-gateway/qifeng/internal/state/audit"
	"github.com/qifeng-gateway/qifeng/ledger"
)

// A Log is that of a gateway.yaml, or else exports and folders with the files of the keys that sealed them.
type Log struct {
	Config      string
	Keys, Paths []string
	Logger      *slog.Logger
}

// A Source is a log, and what the flags let it be compared with.
type Source struct {
	audit.Source
	config *live.Gateway // or nil
	// unreadLedger says why there are no Heads, and waiting how many changes are in the ledger's inbox.
	unreadLedger error
	waiting      int
}

// consultLedger is only for a gateway's own folder. A copy or an export would be behind the ledger.
func (s *Source) consultLedger(ctx context.Context, log *slog.Logger) {
	err := backends.Peek(s.config, log, func(records ledger.Records) (err error) {
		book := audit.Ledger{Records: records, Vault: s.config.Vault}
		s.Heads, err = book.Heads(ctx)
		waiting, failure := book.Waiting(ctx)
		s.waiting = len(waiting)
		return errors.Join(err, failure)
	})
	if err != nil {
		s.unreadLedger = err
		fmt.Fprintln(os.Stderr, "the ledger cannot be read, so a cut tail or a removed chain may go unnoticed:", err)
	}
}

// Open reads the keys, and what the ledger knows of the log.
func (l Log) Open(ctx context.Context) (Source, error) {
	source := Source{Source: audit.Source{Paths: l.Paths}}
	if l.Config == "" && (len(l.Keys) == 0 || len(l.Paths) == 0) {
		return source, errors.New("give -c gateway.yaml, or else --key and an export or audit folder")
	}
	trusted, err := keyfile.Trusted("--key", l.Keys)
	if err != nil {
		return source, err
	}
	if l.Config != "" {
		cfg, err := live.Load(l.Config)
		if err != nil {
			return source, err
		}
		for _, k := range cfg.Signing.Keys {
			trusted = append(trusted, envelope.TrustedKey{Key: k.Public, Validity: k.Validity})
		}
		if source.config = cfg; len(l.Paths) == 0 {
			source.Paths = []string{cfg.Audit.Dir}
			source.consultLedger(ctx, l.Logger)
		}
	}
	source.Keys = envelope.NewKeyring(trusted...)
	return source, nil
}

// Verify checks every link and seal, and that all which the checkpoints cover is there.
func (l Log) Verify(ctx context.Context, checkpoints []string, maxUnsealed time.Duration, asJSON bool) error {
	source, err := l.Open(ctx)
	if err != nil {
		return console.Usage(err)
	}
	source.Checkpoints = checkpoints
	began := time.Now() // reading a long log takes a while
	report, err := source.Verify(nil)
	if err != nil {
		return console.Usage(err)
	}
	if err := errors.Join(printChains(report.Chains, asJSON), report.Err()); err != nil {
		return err
	}
	if source.unreadLedger != nil {
		return console.Usagef("the log was not compared with the ledger; to do without that, name the audit folder after the flags")
	}
	for _, chain := range report.Chains {
		if chain.Overdue(began, maxUnsealed) {
			return console.Incomplete(fmt.Errorf("intact as far as it is sealed, but chain %s has had no seal for its %d entries since %s.\n"+
				"Its signer or gateway is down, or it was cut, or its seals were removed", chain.Name, chain.Unsealed, chain.UnsealedSince.Format(time.RFC3339)))
		}
	}
	fmt.Fprintln(os.Stderr, "intact:", describeChains(report.Chains))
	for _, head := range report.Elsewhere {
		fmt.Fprintln(os.Stderr, console.Printable(fmt.Sprintf("The ledger also has chain %s, in %s on %s. Verify it there.", head.Chain, head.Dir, head.Host)))
	}
	for _, chain := range report.Chains {
		if chain.Noted == 0 && len(checkpoints) == 0 {
			fmt.Fprintf(os.Stderr, "No ledger confirms chain %s. Without --checkpoint, a cut tail or a removed chain would not be noticed.\n", chain.Name)
		}
	}
	return nil
}

func printChains(chains []*audit.Chain, asJSON bool) error {
	if asJSON {
		return console.JSONLines(chains)
	}
	t := console.NewTable("CHAIN", "GATEWAY", "FIRST", "LAST", "SEALED", "SEALED AT", "UNSEALED")
	for _, c := range chains {
		t.Row(c.Name, cmp.Or(c.Gateway, "-"), c.First, c.Last, c.Sealed, console.Time(c.SealedAt), c.Unsealed)
	}
	for _, c := range chains {
		for _, note := range c.Notes {
			t.Row(c.Name + ": " + note)
		}
		if c.Torn > 0 {
			t.Row(fmt.Sprintf("%s: it ends in %d bytes of an unfinished line", c.Name, c.Torn))
		}
	}
	return t.Flush()
}

func describeChains(chains []*audit.Chain) string {
	var sealed uint64
	var unsealed int
	for _, c := range chains {
		if unsealed += c.Unsealed; c.Sealed > 0 {
			sealed += c.Sealed - c.First + 1
		}
	}
	text := fmt.Sprintf("%d sealed entries in %d chain", sealed, len(chains))
	if len(chains) != 1 {
		text += "s"
	}
	if unsealed > 0 {
		text += fmt.Sprintf("; %d more have no seal yet", unsealed)
	}
	return text
}

// Export writes all that is sealed, or a checkpoint of it, to a new file.
func (l Log) Export(ctx context.Context, path string, checkpoint bool) error {
	source, err := l.Open(ctx)
	if err != nil {
		return console.Usage(err)
	}
	write, done := source.Export, "exported:"
	if checkpoint {
		write, done = source.Checkpoint, "the checkpoint covers:"
	}
	var report *audit.Report
	if err := durable.Create(path, 0o600, func(w io.Writer) (err error) {
		report, err = write(w)
		return err
	}); err != nil {
		return fmt.Errorf("nothing was exported: %w", err)
	}
	_, err = fmt.Println(done, describeChains(report.Chains))
	return err
}
