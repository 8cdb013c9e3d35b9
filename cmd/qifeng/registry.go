//go:build !partner

package main

import (
	"context"
	"log/slog"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/ops/assetadmin"
	"github.com/qifeng-gateway/qifeng/internal/ops/assetbench"
	"github.com/qifeng-gateway/qifeng/services/assets"
)

type registryCommands struct {
	Check      assetsCheckCommand      `cmd:"" help:"Hold a folder to the gates that need no config. Exits 1 with each finding's file, line, rule and remedy."`
	Publish    assetsPublishCommand    `cmd:"" help:"Take a folder through the first three gates, and store what has changed as a release of drafts."`
	Approve    assetsApproveCommand    `cmd:"" help:"Record a release's content check, or after its replay, a sign-off."`
	Eval       assetsEvalCommand       `cmd:"" help:"Replay the cases that a release could affect. Exits 1 if it does worse than production."`
	Promote    assetsPromoteCommand    `cmd:"" help:"Take a release one stage on: to shadow, canary or production."`
	Deactivate assetsDeactivateCommand `cmd:"" help:"Keep an asset from new sessions."`
	Rollback   assetsRollbackCommand   `cmd:"" help:"Put an earlier version in production, if it still fits."`
	Revoke     assetsRevokeCommand     `cmd:"" help:"Take a version back at once, stop the sessions that have it, and list everyone who ever got it."`
	Clear      assetsClearCommand      `cmd:"" help:"Record that a session which had a revoked asset has been reviewed, and its agent restarted."`
	Impact     assetsImpactCommand     `cmd:"" help:"List what refers to an asset, directly or not."`
	Recipients assetsRecipientsCommand `cmd:"" help:"List every session that has loaded an asset."`
	List       assetsListCommand       `cmd:"" help:"List the assets, or the latest releases."`
	Show       assetsShowCommand       `cmd:"" help:"Print one version as JSON, with its files."`
	Diff       assetsDiffCommand       `cmd:"" help:"Compare a release or a version with production, or two versions."`
}

type registryFlags struct {
	deskFlags
	JSON bool `help:"Print lines of JSON."`
}

func (f registryFlags) registry(log *slog.Logger) assetadmin.Admin {
	return assetadmin.Admin{Config: f.Config, JSON: f.JSON, Log: log}
}

type personFlags struct {
	registryFlags
	Key string `xor:"person" placeholder:"KEY.pem" help:"Your private key, by which the directory knows you. Any password is in $$QIFENG_KEY_PASSWORD."`
	As  string `xor:"person" placeholder:"NAME" help:"In development, your name in place of a key."`
}

func (f personFlags) registry(log *slog.Logger) assetadmin.Admin {
	return assetadmin.Admin{Config: f.Config, JSON: f.JSON, Key: f.Key, As: f.As, Log: log}
}

type releaseFlags struct {
	personFlags
	Release string `arg:"" help:"The release, or an asset for the latest release that has it."`
}

type assetsCheckCommand struct {
	Folder string `arg:"" help:"One skill, a folder of skills, an application's package, or the layered layout."`
	JSON   bool   `help:"Print a line of JSON for each finding."`
}

func (c *assetsCheckCommand) Run() error { return assetadmin.Admin{JSON: c.JSON}.Check(c.Folder) }

type assetsPublishCommand struct {
	personFlags
	Folder      string `arg:"" help:"As for check."`
	Application string `placeholder:"ID" help:"Where plain skills go that name none. The default is the directory's."`
	Commit      string `help:"Where the folder came from. The default is its HEAD in git."`
	Now         bool   `help:"In development, also replay, and go straight to production."`
}

func (c *assetsPublishCommand) Run(ctx context.Context, log *slog.Logger) error {
	return c.registry(log).Publish(ctx, c.Folder, c.Application, c.Commit, c.Now)
}

type assetsApproveCommand struct {
	releaseFlags
}

func (c *assetsApproveCommand) Run(ctx context.Context, log *slog.Logger) error {
	return c.registry(log).Approve(ctx, c.Release)
}

type assetsEvalCommand struct {
	releaseFlags
}

func (c *assetsEvalCommand) Run(ctx context.Context, log *slog.Logger) error {
	return c.registry(log).Evaluate(ctx, c.Release)
}

type assetsPromoteCommand struct {
	releaseFlags
}

func (c *assetsPromoteCommand) Run(ctx context.Context, log *slog.Logger) error {
	return c.registry(log).Promote(ctx, c.Release)
}

type assetsDeactivateCommand struct {
	registryFlags
	Asset     string `arg:"" help:"Its ID, or a name that only it has."`
	Deprecate bool   `help:"Only keep it from their searches, so that what refers to it can still load it."`
	Reason    string `help:"Why, for the audit log."`
}

func (c *assetsDeactivateCommand) Run(ctx context.Context, log *slog.Logger) error {
	return c.registry(log).Deactivate(ctx, c.Asset, c.Reason, c.Deprecate)
}

type assetsRollbackCommand struct {
	personFlags
	Asset  string `arg:"" help:"Its ID, or a name that only it has. Without @VERSION, it goes to the one before."`
	Reason string `help:"Why, for the audit log."`
}

func (c *assetsRollbackCommand) Run(ctx context.Context, log *slog.Logger) error {
	return c.registry(log).Rollback(ctx, c.Asset, c.Reason)
}

type assetsRevokeCommand struct {
	registryFlags
	Asset  string `arg:"" help:"Its ID, or a name that only it has. Without @VERSION, the one in production, or else the latest."`
	Reason string `help:"Why, for the audit log."`
}

func (c *assetsRevokeCommand) Run(ctx context.Context, log *slog.Logger) error {
	return c.registry(log).Revoke(ctx, c.Asset, c.Reason)
}

type assetsClearCommand struct {
	registryFlags
	Session string `arg:"" help:"The session's ID."`
	Reason  string `help:"Why, for the audit log."`
}

func (c *assetsClearCommand) Run(ctx context.Context, log *slog.Logger) error {
	return c.registry(log).Clear(ctx, c.Session, c.Reason)
}

type assetsImpactCommand struct {
	registryFlags
	Asset string `arg:"" help:"Its ID, or a name that only it has."`
}

func (c *assetsImpactCommand) Run(ctx context.Context, log *slog.Logger) error {
	return c.registry(log).Impact(ctx, c.Asset)
}

type assetsRecipientsCommand struct {
	registryFlags
	Asset string `arg:"" help:"Its ID, or a name that only it has. Add @VERSION for one version."`
}

func (c *assetsRecipientsCommand) Run(ctx context.Context, log *slog.Logger) error {
	return c.registry(log).Recipients(ctx, c.Asset)
}

type assetsListCommand struct {
	registryFlags
	Prefix   string        `arg:"" optional:"" help:"Only the IDs that start so, such as apps/loans/."`
	Due      bool          `help:"Only those that are due for review, or have expired."`
	Unused   time.Duration `placeholder:"TIME" help:"Only those that nobody has loaded for so long, such as 2160h, for clean-up."`
	Releases bool          `help:"List the latest 200 releases instead."`
}

func (c *assetsListCommand) Run(ctx context.Context, log *slog.Logger) error {
	if c.Releases {
		return c.registry(log).ListReleases(ctx)
	}
	return c.registry(log).List(ctx, assets.Filter{Prefix: c.Prefix, Due: c.Due, Unused: c.Unused})
}

type assetsShowCommand struct {
	registryFlags
	Asset string `arg:"" help:"Its ID, or a name that only it has. Without @VERSION, the one in production, or else the latest."`
}

func (c *assetsShowCommand) Run(ctx context.Context, log *slog.Logger) error {
	return c.registry(log).Show(ctx, c.Asset)
}

type assetsDiffCommand struct {
	registryFlags
	First  string `arg:"" help:"A release, an asset, or ASSET@VERSION."`
	Second string `arg:"" optional:"" help:"Another version, to compare the first with."`
}

func (c *assetsDiffCommand) Run(ctx context.Context, log *slog.Logger) error {
	return c.registry(log).Diff(ctx, c.First, c.Second)
}

type benchAssetsCommand struct {
	Database     string `placeholder:"URL" help:"As for bench dispatch."`
	Dir          string `placeholder:"DIR" help:"Where temporary files go. Give the disk that will hold the database."`
	Assets       int    `default:"100000" help:"The size of the larger registry. The others have a tenth."`
	Applications int    `default:"1000" help:"Over how many they are spread."`
	Samples      int    `default:"2000" help:"How many sessions to time in each. It times five times as many tool calls."`
	Rounds       int    `default:"5" help:"How many revocations to time."`
	JSON         bool   `help:"Print the report for scripts."`
}

func (c *benchAssetsCommand) Run(ctx context.Context) error { return (*assetbench.Job)(c).Run(ctx) }
