package main

import (
	"context"
	"os"
	"time"

	"github.com/qifeng-gateway/qifeng/bench"
)

type benchLedgerCommand struct {
	Stores   []string      `default:"pebble,redis" enum:"pebble,redis" help:"Any of ${enum}. Redis is skipped if redis-server is not installed."`
	Dir      string        `type:"existingdir" placeholder:"DIR" help:"Measure the disk of this folder, in place of the temporary one."`
	Duration time.Duration `default:"3s" help:"How long each measurement of appends lasts."`
	Runs     int           `default:"1" help:"Repeat, and report medians."`
	Tasks    int           `default:"1000" help:"Append with this many tasks, and with ten times as many."`
	Events   int           `default:"100000" help:"Replay this many events, and a tenth as many."`
	JSON     bool          `help:"Print JSON in place of a table."`
}

func (c *benchLedgerCommand) Run(ctx context.Context) error {
	report, err := bench.Ledger(ctx, bench.LedgerOptions{
		Stores: c.Stores, Dir: c.Dir, Duration: c.Duration, Runs: c.Runs, Tasks: c.Tasks, Events: c.Events, Progress: os.Stderr,
	})
	if err != nil {
		return err
	}
	return printReport(report, c.JSON, "")
}
