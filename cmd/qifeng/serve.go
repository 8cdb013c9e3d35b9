package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/qifeng-gateway/qifeng/proxy"
)

type serveCommand struct {
	Config     string `short:"c" required:"" placeholder:"FILE" help:"The gateway.yaml."`
	FirstStart bool   `help:"Vouch that no gateway has ever accepted a request for this authority. Without this, an empty store counts as lost, and requests are refused for one clock window."`

	Log logFlags `embed:"" prefix:"log-"`
}

func (c *serveCommand) Run(ctx context.Context) error {
	hangups := make(chan os.Signal, 1) // first, or an early one would end the process
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)
	boundGarbage()
	return proxy.Serve(ctx, c.Config, proxy.Options{FirstStart: c.FirstStart, Reloads: hangups, Logger: c.Log.logger()})
}
