package main

import (
	"fmt"
	"strings"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/files/keyfile"
	"github.com/qifeng-gateway/qifeng/internal/protocol/upstreamctx"
)

type keyDeriveCommand struct {
	Master   string `arg:"" help:"The file that the gateway has as upstream_context.master_key."`
	Upstream string `arg:"" help:"The route's upstream, or its host and port."`
	Output   string `short:"o" required:"" placeholder:"FILE" help:"A new file, for its owner alone."`
}

func (c *keyDeriveCommand) Run() error {
	address := c.Upstream
	if !strings.Contains(address, "://") {
		address = "https://" + address
	}
	server, err := config.ParseEndpoint(address)
	if err != nil {
		return exitError{exitUsage, fmt.Errorf("the upstream: %w", err)}
	}
	master, err := keyfile.Secret[upstreamctx.MasterKey](c.Master)
	if err != nil {
		return err
	}
	key := master.For(server.Host)
	if err := keyfile.WriteSecret(c.Output, key[:]); err != nil {
		return err
	}
	fmt.Printf("give %s to the server whose audience is %s, and to no other\n", c.Output, envelope.Authority(server.Host))
	return nil
}
