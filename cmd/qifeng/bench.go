package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/goccy/go-yaml"

	"github.com/qifeng-gateway/qifeng/bench"
	"github.com/qifeng-gateway/qifeng/internal/config"
)

type benchCommand struct {
	Relay    benchRelayCommand    `cmd:"" help:"Compare the gateway's cost with nginx, HAProxy and signing every event."`
	HSM      benchHSMCommand      `cmd:"" help:"Measure a device's signatures, seals and latency, and say how many are needed."`
	Ledger   benchLedgerCommand   `cmd:"" help:"Compare the ledger's appends with the bare store's, and measure replay."`
	Baseline benchBaselineCommand `cmd:"" hidden:"" help:"The relay that signs every event, as started by 'bench relay'."`
	Serve    benchServeCommand    `cmd:"" hidden:"" help:"'serve', telling 'bench relay' how often it has allocated."`
}

type benchRelayCommand struct {
	Workloads  []string        `default:"flat,paced,idle" enum:"flat,paced,paced-a2a,idle,whole,whole-a2a,short,sessions,overload,flood,hoard" help:"Any of ${enum}."`
	Relays     []string        `default:"nginx,haproxy,qifeng,baseline" enum:"nginx,haproxy,qifeng,qifeng-encrypted,qifeng-guarded,qifeng-traced,qifeng-simulated-hsm,qifeng-translated,adapter,adapter-translated,baseline" help:"Any of ${enum}. Those not installed are skipped."`
	Duration   []time.Duration `default:"3s" help:"How long each measurement lasts. Give several to compare them."`
	Runs       int             `default:"1" help:"Repeat, and report medians."`
	Streams    []int           `help:"Use this many streams or clients, in place of each workload's own number. Give several to compare them."`
	EventBytes []string        `default:"300" placeholder:"SIZE" help:"The size of an event or a whole answer (${default}). Give several to compare them, such as 100,4KiB,1MiB."`
	TLS        bool            `help:"Call every relay over TLS."`
	JSON       bool            `help:"Print JSON in place of a table."`
	SVG        string          `placeholder:"FILE" help:"Also write a chart of CPU against nginx."`
}

func (c *benchRelayCommand) Run(ctx context.Context) error {
	if c.SVG != "" && !slices.Contains(c.Relays, "nginx") {
		return errors.New("--svg compares with nginx, so --relays must include it")
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	options := bench.RelayOptions{
		Qifeng: self, Workloads: c.Workloads, Relays: c.Relays,
		Durations: c.Duration, Runs: c.Runs, Streams: c.Streams, TLS: c.TLS, Progress: os.Stderr,
	}
	for _, text := range c.EventBytes {
		var size config.Size
		if yaml.Unmarshal([]byte(text), &size) != nil {
			return fmt.Errorf("--event-bytes: %q is not a size such as 300, 4KiB or 1MiB", text)
		}
		options.EventBytes = append(options.EventBytes, int(size))
	}
	report, err := bench.Relay(ctx, options)
	if err != nil {
		return err
	}
	return printReport(report, c.JSON, c.SVG)
}

// printReport also saves the chart, if it is given a path.
func printReport(report *bench.Report, asJSON bool, chartPath string) error {
	text := report.Table
	if asJSON {
		text = report.JSON
	}
	if _, err := os.Stdout.Write(text); err != nil || chartPath == "" {
		return err
	} else if report.Chart == nil {
		return errors.New("there is nothing to chart: no workload measured nginx's CPU time")
	}
	return os.WriteFile(chartPath, report.Chart, 0o644)
}
