package main

import (
	"context"
	"log/slog"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/ops/auditlog"
	"github.com/qifeng-gateway/qifeng/internal/state/audit"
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

func (f auditFlags) log(logger *slog.Logger) auditlog.Log {
	return auditlog.Log{Config: f.Config, Keys: f.Key, Paths: f.Paths, Logger: logger}
}

type auditVerifyCommand struct {
	auditFlags
	Checkpoint  []string      `sep:"none" placeholder:"FILE" help:"Require all that this checkpoint, or earlier export, covers."`
	MaxUnsealed time.Duration `default:"2m" help:"How long an entry may have waited for its seal."`
	JSON        bool          `help:"Print a line of JSON for each chain."`
}

func (c *auditVerifyCommand) Run(ctx context.Context, log *slog.Logger) error {
	return c.log(log).Verify(ctx, c.Checkpoint, c.MaxUnsealed, c.JSON)
}

type auditExportCommand struct {
	File string `arg:"" help:"The file to create."`
	auditFlags
	Checkpoint bool `help:"Write only each chain's last sealed position, to be kept out of the gateway's reach."`
}

func (c *auditExportCommand) Run(ctx context.Context, log *slog.Logger) error {
	return c.log(log).Export(ctx, c.File, c.Checkpoint)
}

type auditSearchCommand struct {
	auditFlags
	App        appID          `placeholder:"ID" help:"Only this app's calls."`
	Subject    searchText     `placeholder:"ID" help:"Only calls for this subject."`
	Tool       searchText     `placeholder:"NAME" help:"Only calls of this tool, and about its tasks."`
	Definition hexPrefix      `placeholder:"HEX" help:"Only this version of a tool: the SM3 of its pinned definition, or the start of it."`
	Request    hexPrefix      `placeholder:"HEX" help:"Only this request digest, or the start of it."`
	Resource   searchText     `placeholder:"[KIND:]ID" help:"Only calls that name this customer, account, task, context, prompt, uri or path."`
	Since      moment         `placeholder:"TIME" help:"From a date (UTC), a time with its zone, or a duration ago, such as 2h."`
	Until      moment         `placeholder:"TIME" help:"Before this time."`
	Result     []audit.Result `xor:"result" enum:"received,nothing,refused,unknown" placeholder:"RESULT" help:"Only calls that ended so: received, nothing, refused or unknown."`
	Alerts     bool           `help:"Only calls that raised an alert."`
	Recipients bool           `xor:"result" help:"List who received results, or may have, in place of the calls."`
	JSON       bool           `help:"Print a line of JSON for each."`
}

func (c *auditSearchCommand) Run(ctx context.Context, log *slog.Logger) error {
	return c.log(log).Search(ctx, audit.Query{
		App: string(c.App), Subject: string(c.Subject), Tool: string(c.Tool), Definition: string(c.Definition), Request: string(c.Request),
		Resource: string(c.Resource), Since: c.Since.at, Until: c.Until.at, Results: c.Result, Alerts: c.Alerts,
	}, c.Recipients, c.JSON)
}

type auditChangesCommand struct {
	auditFlags
	Since moment `placeholder:"TIME" help:"Only those recorded from a date (UTC), a time with its zone, or a duration ago."`
	JSON  bool   `help:"Print a line of JSON for each."`
}

func (c *auditChangesCommand) Run(ctx context.Context, log *slog.Logger) error {
	return c.log(log).Changes(ctx, c.Since.at, c.JSON)
}

type auditProveCommand struct {
	auditFlags
	Request    hexPrefix `required:"" placeholder:"HEX" help:"The request digest, or the start of it."`
	PartnerKey []string  `sep:"none" placeholder:"PUB.pem" help:"The partner's public key, if it is not in the config."`
	LedgerKey  []string  `sep:"none" placeholder:"FILE" help:"The ledger key of that time, if it is not in the config."`
	Body       *string   `placeholder:"FILE" help:"Require that this is the body that was signed."`
	Out        string    `placeholder:"DIR" help:"Write base and signature.der to this folder, for an arbiter."`
}

func (c *auditProveCommand) Run(ctx context.Context, log *slog.Logger) error {
	return c.log(log).Prove(ctx, auditlog.Claim{Request: string(c.Request), PartnerKey: c.PartnerKey, LedgerKey: c.LedgerKey, Body: c.Body, Out: c.Out})
}

type auditForgetCommand struct {
	ledgerFlags
	Chain  string `arg:"" help:"The chain's 16 hex digits."`
	Reason string `required:"" placeholder:"TEXT" help:"Why it is cut or gone, for the audit log."`
}

func (c *auditForgetCommand) Run(ctx context.Context, log *slog.Logger) error {
	return c.ledger(log).ForgetChain(ctx, c.Chain, c.Reason)
}
