package main

import (
	"context"
	"log/slog"

	"github.com/qifeng-gateway/qifeng/internal/ops/partner"
)

type assetsCommand struct {
	registryCommands

	Pull   assetsPullCommand   `cmd:"" help:"Open a session, and write all its assets to a folder, for a host that reads skills from disk."`
	Verify assetsVerifyCommand `cmd:"" help:"Check a pulled folder against the bank's seals. It runs offline."`
}

type assetsPullCommand struct {
	Config      string   `short:"c" required:"" placeholder:"FILE" help:"The adapter.yaml."`
	Folder      string   `arg:"" help:"A new folder, or one that was pulled before, which is replaced."`
	Route       string   `default:"/assets/mcp" placeholder:"PATH" help:"The registry's route (${default})."`
	Phase       string   `help:"The session's phase: triage, rca, mitigation or generic."`
	Application string   `placeholder:"ID" help:"Which of the caller's applications, if it has several."`
	Environment string   `help:"Which of its environments."`
	Service     string   `help:"Which of its services."`
	Header      []string `short:"H" sep:"none" placeholder:"'NAME: VALUE'" help:"Add a header, such as a user's Authorization."`
}

func (c *assetsPullCommand) Run(ctx context.Context, log *slog.Logger) error {
	return (*partner.Pull)(c).Run(ctx, log)
}

type assetsVerifyCommand struct {
	Keys   string `short:"c" required:"" placeholder:"FILE" help:"An adapter.yaml, or a file with only bank_keys."`
	Folder string `arg:"" help:"The pulled folder."`
}

func (c *assetsVerifyCommand) Run() error { return partner.VerifyPulled(c.Keys, c.Folder) }
