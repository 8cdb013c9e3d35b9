package main

import (
	"context"
	"log/slog"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/ops/toolsearch"
)

type toolsSearchCommand struct {
	Config    string   `short:"c" default:"gateway.yaml" placeholder:"FILE" help:"The gateway.yaml (${default})."`
	Route     string   `placeholder:"PATH" help:"The route, if several have search."`
	As        string   `required:"" placeholder:"CALLER" help:"A service's name, or user:SUBJECT. Put APP/ in front if several apps could have it."`
	Attribute []string `sep:"none" placeholder:"NAME=VALUE" help:"Give the caller this attribute, as a token would, such as roles=teller,auditor or auth_strength=mfa."`
	Limit     int      `default:"15" help:"The most tools to return."`
	Tool      []string `placeholder:"NAME" help:"Also say why this tool is not returned."`
	JSON      bool     `help:"Print JSON in place of tables."`
	Query     []string `arg:"" help:"The request, in Chinese or English."`
}

func (c *toolsSearchCommand) Run(ctx context.Context, log *slog.Logger) error {
	return toolsearch.Search{
		Config: c.Config, Route: c.Route, As: c.As, Attributes: c.Attribute, Query: strings.Join(c.Query, " "), Limit: c.Limit, Tools: c.Tool, JSON: c.JSON,
	}.Run(ctx, log)
}
