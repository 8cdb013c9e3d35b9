package main

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"os"
	"time"

	"github.com/qifeng-gateway/qifeng/bench"
)

type benchCommand struct {
	Relay    benchRelayCommand    `cmd:"" help:"Compare the gateway's cost with nginx, HAProxy and signing every event."`
	HSM      benchHSMCommand      `cmd:"" help:"Measure a device's signatures, seals and latency, and say how many are needed."`
	Ledger   benchLedgerCommand   `cmd:"" help:"Compare the ledger's appends with the bare store's, and measure replay."`
	Baseline benchBaselineCommand `cmd:"" hidden:"" help:"The relay that signs every event, as started by 'bench relay'."`
}

type benchRelayCommand struct {
	Workloads []string      `default:"flat,paced,idle" enum:"flat,paced,idle" help:"Any of ${enum}."`
	Relays    []string      `default:"nginx,haproxy,qifeng,baseline" enum:"nginx,haproxy,qifeng,qifeng-guarded,qifeng-simulated-hsm,baseline" help:"Any of ${enum}. Those not installed are skipped."`
	Duration  time.Duration `default:"3s" help:"How long each measurement lasts."`
	Runs      int           `default:"1" help:"Repeat, and report medians."`
	Streams   int           `help:"Use this many streams in every workload, in place of its own number."`
	Encrypt   bool          `help:"Have the gateway encrypt."`
	JSON      bool          `help:"Print JSON in place of a table."`
}

func (c *benchRelayCommand) Run(ctx context.Context) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	report, err := bench.Relay(ctx, bench.RelayOptions{
		Qifeng: self, Workloads: c.Workloads, Relays: c.Relays,
		Duration: c.Duration, Runs: c.Runs, Streams: c.Streams, Encrypt: c.Encrypt, Progress: os.Stderr,
	})
	if err != nil {
		return err
	}
	return printReport(report, c.JSON)
}

func printReport(report interface{ WriteTable(io.Writer) error }, asJSON bool) error {
	if !asJSON {
		return report.WriteTable(os.Stdout)
	}
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetIndent("", "  ")
	return encoder.Encode(report)
}

type benchBaselineCommand struct {
	Listen, Upstream, Key string `required:""`
}

func (c *benchBaselineCommand) Run(ctx context.Context) error {
	handler, err := bench.Baseline(c.Upstream, c.Key)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", c.Listen)
	if err != nil {
		return err
	}
	return serveHTTP(ctx, listener, handler)
}
