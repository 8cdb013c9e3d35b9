package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/goccy/go-yaml"

	"github.com/qifeng-gateway/qifeng/bench"
	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/hsmpool/simulator"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/dev/baseline"
	"github.com/qifeng-gateway/qifeng/internal/ops/daemon"
	"github.com/qifeng-gateway/qifeng/internal/ops/hsm"
)

type benchCommand struct {
	Relay  benchRelayCommand  `cmd:"" help:"Compare the gateway's cost with nginx, HAProxy and signing every event."`
	HSM    benchHSMCommand    `cmd:"" help:"Measure a device's signatures, seals and latency, and say how many are needed."`
	Ledger benchLedgerCommand `cmd:"" help:"Compare the ledger's appends with the bare store's, and measure replay."`
	Search benchSearchCommand `cmd:"" help:"Compare tool search's recall with plain BM25, or measure it at scale."`
	serviceBenchmarks
	Baseline benchBaselineCommand `cmd:"" hidden:"" help:"The relay that signs every event, as started by 'bench relay'."`
	Serve    benchServeCommand    `cmd:"" hidden:"" help:"'serve', telling 'bench relay' how often it has allocated."`
}

type benchRelayCommand struct {
	Workloads  []string        `default:"flat,paced,idle" enum:"flat,paced,paced-a2a,idle,whole,whole-a2a,short,sessions,overload,overload-10x,shedding,storm,flood,hoard,handshakes,handshakes-ecc" help:"Any of ${enum}. With --tlcp, the default has both of handshakes too."`
	Relays     []string        `default:"nginx,haproxy,qifeng,baseline" enum:"nginx,haproxy,qifeng,qifeng-encrypted,qifeng-guarded,qifeng-traced,qifeng-simulated-hsm,qifeng-translated,adapter,adapter-no-evidence,adapter-translated,baseline" help:"Any of ${enum}. Those not installed are skipped."`
	Duration   []time.Duration `default:"3s" help:"How long each measurement lasts. Give several to compare them."`
	Runs       int             `default:"1" help:"Repeat, and report medians."`
	Streams    []int           `help:"Use this many streams or clients, in place of each workload's own number. Give several to compare them."`
	EventBytes []string        `default:"300" placeholder:"SIZE" help:"The size of an event or a whole answer (${default}). Give several to compare them, such as 100,4KiB,1MiB."`
	TLS        bool            `help:"Call every relay over TLS."`
	HTTP2      bool            `name:"http2" help:"Call every relay by HTTP/2, and compare that with HTTP/1.1 over TLS."`
	JSON       bool            `help:"Print JSON in place of a table."`
	SVG        string          `placeholder:"FILE" help:"Also write a chart of CPU against nginx."`

	TLCP    bool   `help:"Call the gateway over mutual TLCP, and compare that with TLS."`
	Tongsuo string `env:"QIFENG_TONGSUO" placeholder:"FILE" help:"Tongsuo's openssl program, whose server is the peer for handshakes."`
}

func (c *benchRelayCommand) Run(ctx context.Context) error {
	if c.SVG != "" && !slices.Contains(c.Relays, "nginx") {
		return errors.New("--svg compares with nginx, so --relays must include it")
	} else if c.SVG != "" && c.TLCP {
		return errors.New("--svg compares with nginx, which does not speak TLCP")
	}
	if c.TLCP && slices.Equal(c.Workloads, []string{"flat", "paced", "idle"}) {
		c.Workloads = append(c.Workloads, "handshakes", "handshakes-ecc")
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	options := bench.RelayOptions{
		Qifeng: self, Workloads: c.Workloads, Relays: c.Relays, TLCP: c.TLCP, Tongsuo: c.Tongsuo,
		Durations: c.Duration, Runs: c.Runs, Streams: c.Streams, TLS: c.TLS, HTTP2: c.HTTP2, Progress: os.Stderr,
	}
	for _, text := range c.EventBytes {
		var size config.Size
		if yaml.Unmarshal([]byte(text), &size) != nil {
			return fmt.Errorf("--event-bytes: %q is not a size such as 300, 4KiB or 1MiB", text)
		}
		options.EventBytes = append(options.EventBytes, int(size))
	}
	return reportForm{c.JSON, c.SVG}.print(bench.Relay(ctx, options))
}

// A reportForm says how a benchmark's outcome is given.
type reportForm struct {
	asJSON    bool
	chartPath string // or empty, for no chart
}

func (f reportForm) print(report *bench.Report, err error) error {
	if err != nil {
		return err
	}
	text := report.Table
	if f.asJSON {
		text = report.JSON
	}
	if _, err := os.Stdout.Write(text); err != nil || f.chartPath == "" {
		return errors.Join(err, report.Missed)
	} else if report.Chart == nil {
		return errors.New("there is nothing to chart: no workload measured nginx's CPU time")
	}
	return errors.Join(os.WriteFile(f.chartPath, report.Chart, 0o644), report.Missed)
}

type benchHSMCommand struct {
	Config      string  `short:"c" xor:"device" required:"" placeholder:"FILE" help:"Measure the devices of this gateway.yaml."`
	Device      string  `placeholder:"NAME" help:"Measure only this one. By default, all that hold the first key."`
	Simulate    *string `xor:"device" required:"" enum:"pkcs11,sdf" placeholder:"pkcs11|sdf" help:"Measure a simulated device, through this interface."`
	deviceSpeed `embed:""`
	Devices     int `help:"Simulate just this many devices. By default there is one, and sizing adds what it needs."`

	Gateways    int           `default:"1" help:"Share the load among this many gateways, each with its own sessions."`
	Sessions    []int         `default:"1,8,32" help:"The numbers of sessions to sweep."`
	Batch       []int         `default:"1,32,1024" help:"The batch sizes to sweep."`
	Duration    time.Duration `default:"2s" help:"How long each point lasts."`
	Rate        []int         `help:"Ask for this many seals a second, so that latency includes queueing. Give several to find the knee. By default the load saturates the pool."`
	TargetRate  int           `help:"Find the devices and sessions needed for this many events a second."`
	TargetCalls int           `help:"And for this many calls a second, at two seals each."`
	TargetP99   time.Duration `name:"target-p99" help:"The p99 that they must keep. A missed target exits 1."`
	Compare     string        `placeholder:"OLD.json" help:"Show an earlier run's --json output beside this one."`
	JSON        bool          `help:"Print JSON in place of a table."`
	Report      string        `placeholder:"FILE.html" help:"Also write a page with the answer, a chart and every figure."`
}

func (c *benchHSMCommand) Validate() error {
	switch {
	case len(c.Sessions) > 0 && slices.Max(c.Sessions) > config.MaxSessions:
		return fmt.Errorf("--sessions: at most %d", config.MaxSessions)
	case c.Devices < 0 || c.Devices > hsm.MostSimulated || c.Devices > 0 && c.Simulate == nil:
		return fmt.Errorf("--devices: from 1 to %d, and only with --simulate", hsm.MostSimulated)
	case (c.TargetP99 != 0) != (c.TargetRate != 0 || c.TargetCalls != 0):
		return errors.New("--target-p99 goes together with --target-rate, --target-calls or both")
	}
	if _, err := os.Stat(filepath.Dir(c.Report)); err != nil { // now, rather than after minutes of measuring
		return fmt.Errorf("--report: %w", err)
	}
	return nil
}

func (c *benchHSMCommand) Run(ctx context.Context, log *slog.Logger) error {
	measure := func(subject hsm.Subject) error {
		options := bench.HSMOptions{
			Device: subject.Description, Simulated: subject.Simulated, Gateways: c.Gateways,
			Sessions: c.Sessions, Batches: c.Batch, Duration: c.Duration, Rates: c.Rate,
			TargetRate: c.TargetRate, TargetCalls: c.TargetCalls, TargetP99: c.TargetP99, Compare: c.Compare, Progress: os.Stderr,
		}
		if key := subject.Key; key.Software != nil {
			options.Open = func(int) (hsmpool.Signer, func(), error) {
				signer, err := hsmpool.Software(key.Software)
				return signer, func() {}, err
			}
		} else {
			options.Devices = &bench.HSMDevices{
				Key: key.Public, Options: hsmpool.PoolOptions{SkipVerify: key.SkipVerify, Logger: log},
				Count: subject.Count, Most: subject.Most, Members: subject.Members,
			}
		}
		return reportForm{c.JSON, c.Report}.print(bench.HSM(ctx, options))
	}
	if c.Simulate != nil {
		return hsm.WithSimulated(*c.Simulate, c.Devices, simulator.Settings{Latency: c.Latency, TPS: c.TPS}, measure)
	}
	subject, err := hsm.Configured(c.Config, c.Device)
	if err != nil {
		return err
	}
	return measure(subject)
}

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
	return reportForm{asJSON: c.JSON}.print(bench.Ledger(ctx, bench.LedgerOptions{
		Stores: c.Stores, Dir: c.Dir, Duration: c.Duration, Runs: c.Runs, Tasks: c.Tasks, Events: c.Events, Progress: os.Stderr,
	}))
}

type benchSearchCommand struct {
	Set      []string      `type:"existingdir" sep:"none" placeholder:"DIR" help:"A folder with tools.jsonl and queries.jsonl. Repeat it for several. By default, 200 Chinese bank requests."`
	Halves   bool          `xor:"run" help:"Also report the odd and the even queries apart."`
	Glossary []string      `type:"existingfile" sep:"none" placeholder:"FILE" help:"Add this glossary to the starter one."`
	Gateway  bool          `xor:"run" help:"Measure time and memory through a gateway's own process, in front of simulated servers."`
	Duration time.Duration `default:"35s" help:"How long the searches go on at each size, for --gateway. The default spans a poll of every server."`
	Dir      string        `placeholder:"DIR" help:"Keep the catalogues and pins of --gateway here, for the next run."`
	Tools    []int         `default:"30000,300000" help:"The sizes of catalogue for --gateway."`
	Visible  int           `default:"1200" help:"How many tools each caller sees, for --gateway."`
	JSON     bool          `help:"Print JSON in place of a table."`
}

func (c *benchSearchCommand) Run(ctx context.Context) error {
	form := reportForm{asJSON: c.JSON}
	if !c.Gateway {
		return form.print(bench.Search(ctx, bench.SearchOptions{Sets: c.Set, Halves: c.Halves, Glossaries: c.Glossary, Progress: os.Stderr}))
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	return form.print(bench.GatewaySearch(ctx, bench.GatewaySearchOptions{Qifeng: self, Tools: c.Tools, Visible: c.Visible, Duration: c.Duration, Dir: c.Dir, Progress: os.Stderr}))
}

type benchBaselineCommand struct {
	Listen, Upstream, Key string `required:""`
	TLS                   string `help:"A file with a certificate and its key."`
}

func (c *benchBaselineCommand) Run(ctx context.Context) error {
	handler, err := baseline.Handler(c.Upstream, c.Key)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", c.Listen)
	if err != nil {
		return err
	}
	if c.TLS != "" {
		pair, err := tls.LoadX509KeyPair(c.TLS, c.TLS)
		if err != nil {
			return err
		}
		listener = tls.NewListener(listener, &tls.Config{Certificates: []tls.Certificate{pair}})
	}
	return daemon.ServeHTTP(ctx, listener, handler)
}

type benchServeCommand struct {
	Serve   serveCommand `embed:""`
	Counter string       `required:""`
}

func (c *benchServeCommand) Run(ctx context.Context) error {
	listener, err := net.Listen("tcp", c.Counter)
	if err != nil {
		return err
	}
	go daemon.TellAllocations(listener)
	return errors.Join(c.Serve.Run(ctx), listener.Close())
}
