package main

import (
	"context"

	"github.com/qifeng-gateway/qifeng/internal/ops/check"
	"github.com/qifeng-gateway/qifeng/internal/ops/pins"
)

type toolsCommand struct {
	Diff   toolsDiffCommand   `cmd:"" help:"Compare the upstreams' tools, prompts and resource templates with their pins. Exits 1 if one that is served is not as pinned."`
	Pin    toolsPinCommand    `cmd:"" help:"Approve the listed tools, and the prompts and resource templates, as the upstreams now define them."`
	Search toolsSearchCommand `cmd:"" help:"Search as some caller would, and show each stage's count and why a tool ranked or was hidden."`
}

type toolsFlags struct {
	Config string   `short:"c" required:"" placeholder:"FILE" help:"The gateway.yaml."`
	Route  string   `placeholder:"PATH" help:"Only this route's."`
	Server string   `placeholder:"NAME" help:"Only this one's, of the servers that a route gathers."`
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
