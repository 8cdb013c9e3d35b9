package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"

	"github.com/qifeng-gateway/qifeng/vectors"
)

type vectorsCommand struct {
	Check vectorsCheckCommand `cmd:"" help:"Run the frozen vectors against this build, or against a program. Exits 1 if any fails."`
}

type vectorsCheckCommand struct {
	Exec      *string  `placeholder:"CMD" help:"A shell command that answers each line of JSON with a line of JSON."`
	Side      []string `enum:"partner,evidence,bank,upstream,audit" help:"Only the kinds of these sides: ${enum}."`
	Only      string   `placeholder:"REGEXP" help:"Only the vectors whose names match."`
	Mutations uint32   `placeholder:"N" help:"Also compare the answers to N damaged streams with this build's."`
	Seed      uint64   `default:"1" help:"Chooses the mutations."`
}

func (c *vectorsCheckCommand) Run(ctx context.Context) error {
	only, err := regexp.Compile(c.Only)
	if err != nil {
		return exitError{exitUsage, fmt.Errorf("--only: %w", err)}
	}
	options := vectors.Options{Sides: c.Side, Only: only, Mutations: int(c.Mutations), Seed: c.Seed}
	if c.Exec != nil {
		// Or an unset variable in a script would check this build, and pass.
		if options.Command = *c.Exec; options.Command == "" {
			return exitError{exitUsage, errors.New("--exec is empty")}
		}
	}
	return vectors.Check(ctx, options, os.Stdout)
}
