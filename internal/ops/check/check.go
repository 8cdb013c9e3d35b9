// Package check tries a config and all that it depends on, and a policy against its cases.
package check

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/live"
	"github.com/qifeng-gateway/qifeng/internal/live/selftest"
	"github.com/qifeng-gateway/qifeng/internal/ops/console"
)

// A trial tries one thing that a config depends on. None may bind the configured
// address, lock a store, or write to one: a gateway may be running, or starting.
type trial struct {
	name string
	try  func(ctx context.Context) (found string, err error)
	hint string // unless the error calls for a better one
}

// A warning is an error that does not fail the check.
type warning struct{ error }

func warnf(format string, args ...any) error { return warning{fmt.Errorf(format, args...)} }

// A hintedError knows its own cure.
type hintedError struct {
	error
	hint string
}

const trialsAtOnce = 16

// Run prints a line for each trial of a gateway.yaml or an adapter.yaml.
func Run(ctx context.Context, path string, log *slog.Logger) error {
	kind, dependencies, err := load(path, log)
	trials := []trial{
		{"self-test", func(context.Context) (string, error) {
			return "SM2, SM3 and SM4 give the known answers", selftest.Run()
		},
			"Compare the binary with its checksum, and try it on another machine."},
		{"config", func(context.Context) (string, error) { return kind, err },
			"Nothing else is tried until the file loads. docs/reference/configuration-keys.md lists every key."},
	}
	return runTrials(ctx, append(trials, dependencies...))
}

func load(path string, log *slog.Logger) (kind string, _ []trial, _ error) {
	isAdapter, err := config.IsAdapter(path)
	if err != nil {
		return "", nil, err
	}
	if isAdapter {
		cfg, err := config.LoadAdapter(path)
		if err != nil {
			return "", nil, err
		}
		return "an adapter for the app " + cfg.AppID, adapterTrials(cfg, log), nil
	}
	cfg, err := live.Load(path)
	if err != nil {
		return "", nil, err
	}
	return "a gateway for " + strings.Join(cfg.Authorities, ", "), gatewayTrials(cfg, log), nil
}

// runTrials runs them together, so that their timeouts do not add up, and prints them in order.
func runTrials(ctx context.Context, trials []trial) error {
	found, errs := make([]string, len(trials)), make([]error, len(trials))
	var group errgroup.Group
	group.SetLimit(trialsAtOnce)
	for i, t := range trials {
		group.Go(func() error {
			found[i], errs[i] = t.try(ctx)
			return nil
		})
	}
	if err := errors.Join(group.Wait(), ctx.Err()); err != nil {
		return err
	}
	failed := 0
	for i, t := range trials {
		switch err := errs[i]; {
		case err == nil:
			printTrial("ok", t.name+": "+found[i])
		case errors.As(err, new(warning)):
			printTrial("warn", t.name+": "+err.Error())
		default:
			failed++
			printTrial("FAIL", t.name+": "+err.Error()+"\nhint: "+hintFor(err, t.hint))
		}
	}
	if failed > 0 {
		return fmt.Errorf("%d of %d checks failed", failed, len(trials))
	}
	return nil
}

func printTrial(verdict, text string) {
	for line := range strings.SplitSeq(text, "\n") {
		fmt.Printf("%-5s %s\n", verdict, console.Printable(line))
		verdict = ""
	}
}
