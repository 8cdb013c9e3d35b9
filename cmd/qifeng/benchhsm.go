package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/qifeng-gateway/qifeng/bench"
	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/internal/backends"
	"github.com/qifeng-gateway/qifeng/internal/config"
)

type benchHSMCommand struct {
	Config      string  `short:"c" xor:"device" required:"" placeholder:"FILE" help:"Measure a device of this gateway.yaml."`
	Device      string  `placeholder:"NAME" help:"Which one; by default the first."`
	Simulate    *string `xor:"device" required:"" enum:"pkcs11,sdf" placeholder:"pkcs11|sdf" help:"Measure a simulated device, through this interface."`
	deviceSpeed `embed:""`

	Sessions   []int         `default:"1,8,32" help:"The numbers of sessions to sweep."`
	Batch      []int         `default:"1,32,1024" help:"The batch sizes to sweep."`
	Duration   time.Duration `default:"2s" help:"How long each point lasts."`
	Rate       int           `help:"Ask for this many seals a second, so that latency includes queueing. By default the load saturates the pool."`
	TargetRate int           `and:"target" help:"Find the sessions and devices needed for this many seals a second."`
	TargetP99  time.Duration `and:"target" name:"target-p99" help:"The p99 that they must keep."`
	JSON       bool          `help:"Print JSON in place of a table."`
	Report     string        `placeholder:"FILE.html" help:"Also write a page with charts."`
}

func (c *benchHSMCommand) Validate() error {
	if len(c.Sessions) > 0 && slices.Max(c.Sessions) > config.MaxSessions {
		return fmt.Errorf("--sessions: at most %d", config.MaxSessions)
	}
	if _, err := os.Stat(filepath.Dir(c.Report)); err != nil { // now, rather than after minutes of measuring
		return fmt.Errorf("--report: %w", err)
	}
	return nil
}

func (c *benchHSMCommand) Run(ctx context.Context, log *slog.Logger) error {
	options := bench.HSMOptions{
		Sessions: c.Sessions, Batches: c.Batch, Duration: c.Duration, Rate: c.Rate,
		TargetRate: c.TargetRate, TargetP99: c.TargetP99, Progress: os.Stderr,
	}
	key, release, err := c.chooseKey(&options)
	if err != nil {
		return err
	}
	defer release()
	options.Open = func(sessions int) (hsmpool.Signer, func(), error) {
		for i := range key.Devices {
			key.Devices[i].Sessions = sessions
		}
		signer, err := backends.OpenSigner(key, hsmpool.PoolOptions{Logger: log})
		if err != nil {
			return nil, nil, err
		}
		return signer, signer.Close, nil
	}

	report, err := bench.HSM(ctx, options)
	if err != nil {
		return err
	}
	return printReport(report, c.JSON, c.Report)
}

// chooseKey returns a key with at most one device, and describes it in options.
func (c *benchHSMCommand) chooseKey(options *bench.HSMOptions) (key config.SigningKey, release func(), err error) {
	if c.Simulate != nil {
		options.Device = fmt.Sprintf("Device behind %s, set to %s a signature and at most %d a second", *c.Simulate, c.Latency, c.TPS)
		options.Simulated = true
		return c.simulate()
	}
	cfg, err := config.LoadGateway(c.Config)
	if err != nil {
		return key, nil, err
	}
	for _, scheduled := range cfg.Signing.Keys {
		if scheduled.Expired() {
			continue
		}
		if key = scheduled.SigningKey; key.Software != nil && c.Device == "" {
			options.Device = "A software key, and no device"
			return key, func() {}, nil
		}
		for _, device := range key.Devices {
			if c.Device == "" || c.Device == device.Name {
				options.Device, options.Simulated = "Device "+device.Name, backends.IsSimulated(device)
				key.Devices = []config.Device{device}
				return key, func() {}, nil
			}
		}
	}
	return key, nil, fmt.Errorf("%s has no device named %q", c.Config, c.Device)
}

func (c *benchHSMCommand) simulate() (key config.SigningKey, release func(), err error) {
	dir, err := os.MkdirTemp("", "qifeng-hsm-")
	if err != nil {
		return key, nil, err
	}
	device, key, err := (&simulateCommand{Dir: dir, Interface: *c.Simulate, deviceSpeed: c.deviceSpeed}).start()
	if err != nil {
		return key, nil, errors.Join(err, os.RemoveAll(dir))
	}
	return key, func() {
		device.Close()
		_ = os.RemoveAll(dir)
	}, nil
}
