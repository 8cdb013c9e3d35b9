package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/qifeng-gateway/qifeng/internal/ops/builtin"
	"github.com/qifeng-gateway/qifeng/internal/ops/check"
	"github.com/qifeng-gateway/qifeng/internal/ops/daemon"
	"github.com/qifeng-gateway/qifeng/proxy"
)

type serveCommand struct {
	Config     string `short:"c" required:"" placeholder:"FILE" help:"The gateway.yaml."`
	FirstStart bool   `help:"Vouch that no gateway has ever accepted a request for this authority. Without this, an empty store counts as lost, and requests are refused for one clock window."`

	WithoutServices bool `help:"Leave the config's services to \"qifeng service\". The status page still shows their database."`

	Log logFlags `embed:"" prefix:"log-"`
}

func (c *serveCommand) Run(ctx context.Context) error {
	reloads, stop := hangups()
	defer stop()
	daemon.BoundGarbage()
	return builtin.Serve(ctx, c.Config, !c.WithoutServices, proxy.Options{FirstStart: c.FirstStart, Reloads: reloads, Logger: c.Log.logger()})
}

// hangups comes first in a command that reloads, or an early one would end the process.
func hangups() (_ <-chan os.Signal, stop func()) {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGHUP)
	return signals, func() { signal.Stop(signals) }
}

type logFlags struct {
	Format string     `default:"text" enum:"text,json" help:"The form of log lines: text or json."`
	Level  slog.Level `default:"info" help:"The least level that is logged: debug, info, warn or error."`
}

func (f *logFlags) logger() *slog.Logger {
	if f.Format == "json" {
		return slog.New(slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{Level: f.Level, ReplaceAttr: asInText}))
	}
	return slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: f.Level}))
}

// asInText keeps JSON from spelling out a value's fields, or a digest's bytes.
func asInText(_ []string, attr slog.Attr) slog.Attr {
	if kind := attr.Value.Kind(); kind == slog.KindAny || kind == slog.KindDuration {
		attr.Value = slog.StringValue(fmt.Sprint(attr.Value.Any()))
	}
	return attr
}

type checkCommand struct {
	Config string `short:"c" required:"" placeholder:"FILE" help:"A gateway.yaml or an adapter.yaml."`
}

func (c *checkCommand) Run(ctx context.Context, log *slog.Logger) error {
	return check.Run(ctx, c.Config, log)
}
