package main

import (
	"context"
	"errors"

	"github.com/qifeng-gateway/qifeng/internal/ops/check"
	"github.com/qifeng-gateway/qifeng/internal/ops/pins"
	"github.com/qifeng-gateway/qifeng/internal/ops/register"
)

type appCommand struct {
	Add appAddCommand `cmd:"" help:"Register a partner by its public keys."`
}

type appAddCommand struct {
	Config        string   `short:"c" required:"" placeholder:"FILE" help:"The gateway.yaml."`
	ID            appID    `arg:"" help:"The partner's Bank-App-Id."`
	SigningKey    string   `required:"" placeholder:"FILE" help:"The public half of its signing key."`
	EncryptionKey string   `placeholder:"FILE" help:"The public half of its encryption key."`
	Certificate   string   `placeholder:"FILE" help:"Its TLS client certificate."`
	Tenant        []string `placeholder:"NAME" sep:"none" help:"A company that its callers belong to."`

	Issuer   string   `group:"For users with tokens" and:"users" xor:"operation,account,end" placeholder:"NAME" help:"One of the config's issuers."`
	ClientID []string `group:"For users with tokens" and:"users" sep:"none" placeholder:"ID" help:"Its client ID there."`

	Operation []string `group:"For an unattended agent" xor:"operation" sep:"none" placeholder:"TEXT" help:"What it may call, such as '/mcp tools/call reconcile' or '*'."`
	Account   []string `group:"For an unattended agent" xor:"account" sep:"none" placeholder:"ID" help:"An account that it may use."`
	NotAfter  string   `group:"For an unattended agent" xor:"end" placeholder:"DATE" help:"When its grant ends. It is needed outside development."`
	Service   string   `group:"For an unattended agent" default:"agent" placeholder:"NAME" help:"Its name (${default})."`
}

func (c *appAddCommand) Validate() error {
	if c.Issuer == "" && len(c.Operation) == 0 {
		return errors.New("say who calls: users, with --issuer and --client-id, or an unattended agent, with --operation")
	}
	return nil
}

func (c *appAddCommand) Run() error {
	return (&register.App{
		ID: string(c.ID), SigningKey: c.SigningKey, EncryptionKey: c.EncryptionKey, Certificate: c.Certificate, Tenant: c.Tenant,
		Issuer: c.Issuer, ClientID: c.ClientID, Operation: c.Operation, Account: c.Account, NotAfter: c.NotAfter, Service: c.Service,
	}).AddTo(c.Config)
}

type toolsCommand struct {
	Diff toolsDiffCommand `cmd:"" help:"Compare the upstreams' tools, prompts and resource templates with their pins. Exits 1 if one that is served is not as pinned."`
	Pin  toolsPinCommand  `cmd:"" help:"Approve the listed tools, and the prompts and resource templates, as the upstreams now define them."`
}

type toolsFlags struct {
	Config string   `short:"c" required:"" placeholder:"FILE" help:"The gateway.yaml."`
	Route  string   `placeholder:"PATH" help:"Only this route's."`
	Tools  []string `arg:"" optional:"" help:"Only these tools. Name the others as prompt:NAME and template:URI."`
}

type toolsDiffCommand struct {
	toolsFlags
	Full bool `xor:"form" help:"Also print the pinned and the offered definitions."`
	JSON bool `xor:"form" help:"Print a line of JSON for each."`
}

func (c *toolsDiffCommand) Run(ctx context.Context) error {
	return pins.Tools(c.toolsFlags).Diff(ctx, c.Full, c.JSON)
}

type toolsPinCommand struct {
	toolsFlags
	Expect []string `placeholder:"SM3" help:"Approve a new or changed definition only if it has one of these digests, as diff showed them."`
}

func (c *toolsPinCommand) Run(ctx context.Context) error {
	return pins.Tools(c.toolsFlags).Pin(ctx, c.Expect)
}

type cardCommand struct {
	Diff cardDiffCommand `cmd:"" help:"Compare the upstreams' agent cards with their pins. Exits 1 if they differ."`
	Pin  cardPinCommand  `cmd:"" help:"Approve the agent cards that the upstreams now offer."`
}

type cardFlags struct {
	Config string `short:"c" required:"" placeholder:"FILE" help:"The gateway.yaml."`
	Route  string `placeholder:"PATH" help:"Only this route's."`
}

type cardDiffCommand struct{ cardFlags }

func (c *cardDiffCommand) Run(ctx context.Context) error { return pins.Cards(c.cardFlags).Diff(ctx) }

type cardPinCommand struct {
	cardFlags
	Expect []string `placeholder:"SM3" help:"Approve a new or changed card only if it has one of these digests, as diff showed them."`
}

func (c *cardPinCommand) Run(ctx context.Context) error {
	return pins.Cards(c.cardFlags).Pin(ctx, c.Expect)
}

type policyCommand struct {
	Test policyTestCommand `cmd:"" help:"Run a table of cases, and say which rule decided each. Exits 1 if any fails, 2 on a faulty file."`
}

type policyTestCommand struct {
	Config string `short:"c" xor:"policy" required:"" placeholder:"FILE" help:"The gateway.yaml whose policy is asked."`
	Cedar  string `xor:"policy" required:"" placeholder:"FILE" help:"A Cedar file to ask instead, such as a draft."`
	Cases  string `arg:"" help:"The table of cases."`
}

func (c *policyTestCommand) Run(ctx context.Context) error { return check.PolicyTest(*c).Run(ctx) }
