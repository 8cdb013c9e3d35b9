package main

import (
	"context"
	"os"
	"regexp"

	"github.com/qifeng-gateway/qifeng/internal/ops/admit"
	"github.com/qifeng-gateway/qifeng/internal/ops/console"
	"github.com/qifeng-gateway/qifeng/vectors"
)

type admitCommand struct {
	Out       string   `default:"." placeholder:"DIR" help:"The folder for admission.html and admission.json, which are replaced."`
	Only      []string `placeholder:"N" help:"Run only these groups or cases, such as 4 or 1.2,5."`
	Embedded  bool     `help:"Use one gateway with the embedded store and a software key, even if nginx, Redis and a C compiler are there."`
	LaxPolicy bool     `help:"Use a policy that permits everything, to see the run fail."`
	Keep      bool     `help:"Keep the stopped deployment's folder: its configs, logs and audit log."`
}

func (c *admitCommand) Validate() error { return admit.Selection(c.Only).Validate() }

func (c *admitCommand) Run(ctx context.Context) error { return (*admit.Job)(c).Run(ctx) }

type vectorsCommand struct {
	Check vectorsCheckCommand `cmd:"" help:"Run the frozen vectors against this build, or against a program. Exits 1 if any fails."`
}

type vectorsCheckCommand struct {
	Exec      *string  `placeholder:"CMD" help:"A shell command that answers each line of JSON with a line of JSON."`
	Side      []string `enum:"partner,evidence,follower,bank,upstream,audit,artifact,payment" help:"Only the kinds of these sides: ${enum}."`
	Only      string   `placeholder:"REGEXP" help:"Only the vectors whose names match."`
	Mutations uint32   `placeholder:"N" help:"Also compare the answers to N damaged streams with this build's."`
	Seed      uint64   `default:"1" help:"Chooses the mutations."`
}

func (c *vectorsCheckCommand) Run(ctx context.Context) error {
	only, err := regexp.Compile(c.Only)
	if err != nil {
		return console.Usagef("--only: %w", err)
	}
	options := vectors.Options{Sides: c.Side, Only: only, Mutations: int(c.Mutations), Seed: c.Seed}
	if c.Exec != nil {
		// Or an unset variable in a script would check this build, and pass.
		if options.Command = *c.Exec; options.Command == "" {
			return console.Usagef("--exec is empty")
		}
	}
	return vectors.Check(ctx, options, os.Stdout)
}
