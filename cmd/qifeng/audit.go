package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/audit"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/durable"
	"github.com/qifeng-gateway/qifeng/internal/keyfile"
)

type auditCommand struct {
	Verify auditVerifyCommand `cmd:"" help:"Check every link and seal. Exits 0 if intact, 1 if not, 3 if entries have stayed unsealed, 2 on wrong usage."`
	Search auditSearchCommand `cmd:"" help:"List calls, or who received their results. Exits 1 if the log is not intact."`
	Export auditExportCommand `cmd:"" help:"Write all that is sealed, or a checkpoint of it, to a new file."`
}

type auditFlags struct {
	Config string   `short:"c" placeholder:"FILE" help:"The gateway.yaml, for its audit folder and its signing keys."`
	Key    []string `sep:"none" placeholder:"PUB.pem" help:"A public key of the bank's. Repeat it for a log that spans a rotation."`
	Paths  []string `arg:"" optional:"" sep:"none" name:"path" help:"Exports or audit folders, in place of the config's."`
}

func (f *auditFlags) source() (audit.Source, error) {
	source := audit.Source{Paths: f.Paths}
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
		if len(f.Paths) == 0 {
			source.Paths = []string{cfg.Audit.Dir}
		}
	}
	source.Keys = envelope.NewKeyring(trusted...)
	return source, nil
}

type auditVerifyCommand struct {
	auditFlags
	Checkpoint  []string      `sep:"none" placeholder:"FILE" help:"Require all that this checkpoint, or earlier export, covers. Without one, a cut tail or a removed chain goes unnoticed."`
	MaxUnsealed time.Duration `default:"2m" help:"How long an entry may have waited for its seal."`
	JSON        bool          `help:"Print a line of JSON for each chain."`
}

func (c *auditVerifyCommand) Run() error {
	source, err := c.source()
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
	for _, chain := range report.Chains {
		if chain.Overdue(began, c.MaxUnsealed) {
			return exitError{exitIncomplete, fmt.Errorf("intact as far as it is sealed, but chain %s has had no seal for its %d entries since %s.\n"+
				"Its signer or gateway is down, or it was cut, or its seals were removed", chain.Name, chain.Unsealed, chain.UnsealedSince.Format(time.RFC3339))}
		}
	}
	fmt.Fprintln(os.Stderr, "intact:", describeChains(report.Chains))
	if len(c.Checkpoint) == 0 {
		fmt.Fprintln(os.Stderr, "Without --checkpoint, a cut tail or a removed chain would not be noticed.")
	}
	return nil
}

type auditExportCommand struct {
	File string `arg:"" help:"The file to create."`
	auditFlags
	Checkpoint bool `help:"Write only each chain's last sealed position, to be kept out of the gateway's reach."`
}

func (c *auditExportCommand) Run() error {
	source, err := c.source()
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
