//go:build !partner

package main

import (
	"context"
	"log/slog"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/ops/builtin"
	"github.com/qifeng-gateway/qifeng/internal/ops/serviceadmin"
	"github.com/qifeng-gateway/qifeng/services/benchmark"
	"github.com/qifeng-gateway/qifeng/services/tokens"
)

const serviceExamples = `
qifeng init dev --with tokens,dispatch
qifeng service dispatch -c gateway.yaml
qifeng dispatch list -c gateway.yaml
qifeng dispatch show TASK -c gateway.yaml
qifeng dispatch retry TASK -c gateway.yaml --reason "the worker is back"
qifeng dispatch resolve TASK -c gateway.yaml --as completed --reason "found in the books"
qifeng consent grant alice -c gateway.yaml --client demo-partner --scopes tasks --for 720h
qifeng consent list alice -c gateway.yaml
qifeng consent withdraw CONSENT -c gateway.yaml
qifeng payments list -c gateway.yaml
qifeng payments show DRAFT -c gateway.yaml
qifeng payments abort DRAFT -c gateway.yaml --reason "the core has no trace of it"
qifeng payments enrol maker -c gateway.yaml
qifeng assets check skills
qifeng assets publish skills -c gateway.yaml --key alice.key.pem
qifeng assets approve RELEASE -c gateway.yaml --key bob.key.pem
qifeng assets eval RELEASE -c gateway.yaml --key alice.key.pem
qifeng assets promote RELEASE -c gateway.yaml --key alice.key.pem
qifeng assets deactivate slow-query -c gateway.yaml --reason "it is out of date"
qifeng assets rollback slow-query@2 -c gateway.yaml --key alice.key.pem
qifeng assets revoke slow-query@3 -c gateway.yaml --reason "its advice is harmful"
qifeng assets clear SESSION -c gateway.yaml --reason "its agent was restarted"
qifeng assets impact lag-limit -c gateway.yaml
qifeng assets recipients slow-query -c gateway.yaml
qifeng assets list -c gateway.yaml --due
qifeng assets show slow-query -c gateway.yaml
qifeng assets diff RELEASE -c gateway.yaml
qifeng database backup services.backup -c gateway.yaml
qifeng database restore services.backup -c gateway.yaml
qifeng database reseal -c gateway.yaml
qifeng bench dispatch --database postgres://bench@127.0.0.1/bench
qifeng bench assets
`

type serviceCommands struct {
	Service  serviceCommand  `cmd:"" help:"Run one of a gateway.yaml's services alone."`
	Dispatch dispatchCommand `cmd:"" help:"Look at the dispatcher's tasks, and work its manual queue."`
	Consent  consentCommand  `cmd:"" help:"Record, list or withdraw users' consents."`
	Payments paymentsCommand `cmd:"" help:"Look at payments, settle those whose outcome is unknown, or enrol an approver."`
	Database databaseCommand `cmd:"" help:"Back up, restore or reseal the services' database, also while they run."`
}

type serviceBenchmarks struct {
	Dispatch benchDispatchCommand `cmd:"" help:"Compare the dispatcher's tasks a second with bare River's jobs, on one database."`
	Assets   benchAssetsCommand   `cmd:"" help:"Measure the asset registry at two sizes, its check on a tool call, and the delay of a revocation."`
}

type serviceCommand struct {
	Name   string `arg:"" enum:"dispatch,tokens,payments,assets,sample" help:"One of ${enum}."`
	Config string `short:"c" required:"" placeholder:"FILE" help:"The gateway.yaml."`

	Log logFlags `embed:"" prefix:"log-"`
}

func (c *serviceCommand) Run(ctx context.Context) error {
	reloads, stop := hangups()
	defer stop()
	return builtin.ServeAlone(ctx, c.Config, c.Name, reloads, c.Log.logger())
}

type deskFlags struct {
	Config string `short:"c" required:"" placeholder:"FILE" help:"The gateway.yaml."`
}

func (f deskFlags) admin(log *slog.Logger) serviceadmin.Admin {
	return serviceadmin.Admin{Config: f.Config, Log: log}
}

type dispatchCommand struct {
	List    dispatchListCommand    `cmd:"" help:"List the tasks in the manual queue, or in another phase."`
	Show    dispatchShowCommand    `cmd:"" help:"Print one task as JSON, with its messages and artifacts."`
	Retry   dispatchRetryCommand   `cmd:"" help:"Give a task in the manual queue back to the workers."`
	Resolve dispatchResolveCommand `cmd:"" help:"End a task in the manual queue, once you know what became of it."`
}

type dispatchListCommand struct {
	deskFlags
	Phase string `default:"manual" enum:"manual,queued,waiting,ended" help:"One of ${enum}."`
	JSON  bool   `help:"Print a line of JSON for each task."`
}

func (c *dispatchListCommand) Run(ctx context.Context, log *slog.Logger) error {
	return c.admin(log).ListTasks(ctx, c.Phase, c.JSON)
}

type dispatchShowCommand struct {
	deskFlags
	Task string `arg:"" help:"The task's ID."`
}

func (c *dispatchShowCommand) Run(ctx context.Context, log *slog.Logger) error {
	return c.admin(log).ShowTask(ctx, c.Task)
}

type dispatchRetryCommand struct {
	deskFlags
	Task   string `arg:"" help:"The task's ID."`
	Reason string `help:"Why, for the audit log."`
}

func (c *dispatchRetryCommand) Run(ctx context.Context, log *slog.Logger) error {
	return c.admin(log).RetryTask(ctx, c.Task, c.Reason)
}

type dispatchResolveCommand struct {
	deskFlags
	Task   string `arg:"" help:"The task's ID."`
	As     string `required:"" placeholder:"STATE" help:"How it has ended: completed, failed or canceled."`
	Reason string `help:"What you found, for the audit log. The caller is not told."`
}

func (c *dispatchResolveCommand) Run(ctx context.Context, log *slog.Logger) error {
	return c.admin(log).ResolveTask(ctx, c.Task, c.As, c.Reason)
}

type consentCommand struct {
	Grant    consentGrantCommand    `cmd:"" help:"Record a consent that a user has given in some other way, such as on paper."`
	List     consentListCommand     `cmd:"" help:"List all that a user has given."`
	Withdraw consentWithdrawCommand `cmd:"" help:"Withdraw a consent, and end its tokens, streams and tasks."`
}

type userFlags struct {
	deskFlags
	Subject string `arg:"" help:"The user's sub at the identity provider."`
	Tenant  string `help:"The user's tenant, if the provider names one."`
}

func (f userFlags) user() tokens.User { return tokens.User{Tenant: f.Tenant, Subject: f.Subject} }

type consentGrantCommand struct {
	userFlags
	Client   string        `required:"" placeholder:"ID" help:"The client that may act for the user."`
	Scopes   []string      `required:"" placeholder:"SCOPE" help:"What it may do."`
	Accounts []string      `placeholder:"ID" help:"On which of the user's accounts."`
	For      time.Duration `required:"" placeholder:"TIME" help:"How long the consent lasts, such as 720h."`
}

func (c *consentGrantCommand) Run(ctx context.Context, log *slog.Logger) error {
	return c.admin(log).GrantConsent(ctx, c.user(), tokens.Terms{Client: c.Client, Scopes: c.Scopes, Accounts: c.Accounts, Ends: time.Now().Add(c.For)})
}

type consentListCommand struct {
	userFlags
	JSON bool `help:"Print a line of JSON for each consent."`
}

func (c *consentListCommand) Run(ctx context.Context, log *slog.Logger) error {
	return c.admin(log).ListConsents(ctx, c.user(), c.JSON)
}

type consentWithdrawCommand struct {
	deskFlags
	Consent string `arg:"" help:"The consent's ID."`
}

func (c *consentWithdrawCommand) Run(ctx context.Context, log *slog.Logger) error {
	return c.admin(log).WithdrawConsent(ctx, c.Consent)
}

type databaseCommand struct {
	Backup  databaseBackupCommand  `cmd:"" help:"Write all that the services have stored to a new file, still encrypted."`
	Restore databaseRestoreCommand `cmd:"" help:"Fill an empty database, of either kind, from such a file."`
	Reseal  databaseResealCommand  `cmd:"" help:"Decrypt everything, and put what is under an older ledger key under the first. Exits 1 on damage."`
}

type databaseBackupCommand struct {
	deskFlags
	File string `arg:"" help:"The file to write."`
}

func (c *databaseBackupCommand) Run(ctx context.Context, log *slog.Logger) error {
	return c.admin(log).Backup(ctx, c.File)
}

type databaseRestoreCommand struct {
	deskFlags
	File string `arg:"" help:"The backup."`
}

func (c *databaseRestoreCommand) Run(ctx context.Context, log *slog.Logger) error {
	return c.admin(log).Restore(ctx, c.File)
}

type databaseResealCommand struct{ deskFlags }

func (c *databaseResealCommand) Run(ctx context.Context, log *slog.Logger) error {
	return c.admin(log).Reseal(ctx)
}

type benchDispatchCommand struct {
	Database string        `placeholder:"URL" help:"A PostgreSQL database in which to make and drop schemas, with any password in PGPASSWORD. The default is a SQLite file in --dir."`
	Dir      string        `placeholder:"DIR" help:"Where temporary files go. Give the disk that will hold the database."`
	Duration time.Duration `default:"3s" help:"How long each measurement lasts."`
	Runs     int           `default:"3" help:"Repeat, and report medians."`
	Waiting  int           `default:"5000" help:"Also measure with this many tasks waiting, and with ten times as many."`
	JSON     bool          `help:"Print the report for scripts."`
}

func (c *benchDispatchCommand) Run(ctx context.Context) error {
	return benchmark.Run(ctx, benchmark.Options(*c))
}
