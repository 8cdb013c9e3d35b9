package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"path/filepath"

	"github.com/qifeng-gateway/qifeng/internal/dev/devsetup"
	"github.com/qifeng-gateway/qifeng/internal/dev/freeport"
	"github.com/qifeng-gateway/qifeng/internal/ops/demo"
	"github.com/qifeng-gateway/qifeng/internal/ops/rehearsal"
)

type demoCommand struct {
	Keep     bool   `xor:"mode" help:"Leave it running afterwards, and print commands to try."`
	BankPort uint16 `xor:"mode" placeholder:"PORT" help:"Only serve the sample bank, on this loopback port, as an upstream to rehearse with."`
}

func (c *demoCommand) Run(ctx context.Context, log *slog.Logger) error {
	slog.SetDefault(slog.New(slog.DiscardHandler)) // the SDKs log each call there
	if c.BankPort != 0 {
		return demo.ServeBank(ctx, c.BankPort, log)
	}
	return demo.Run(ctx, c.Keep, log)
}

type initCommand struct {
	Dir           string   `arg:"" help:"The folder to fill. Nothing in it is overwritten."`
	Upstream      string   `placeholder:"URL" help:"The server behind /mcp, /a2a/ and /http/, by its base URL or one that ends in /mcp (http://127.0.0.1:9000, or under --with, the sample bank, which serve then runs)."`
	Listen        string   `default:"127.0.0.1:8443" placeholder:"ADDR" help:"The gateway's address (${default})."`
	AdapterListen string   `default:"127.0.0.1:8444" placeholder:"ADDR" help:"The adapter's address (${default})."`
	Encrypt       bool     `help:"Encrypt the answers on every route."`
	With          []string `placeholder:"NAME" help:"Add these to a development set-up, each with sample data: search, tokens, dispatch, artifacts, payments, assets."`
	TLS           bool     `help:"Have the adapter and the gateway talk mutual TLS, with certificates from a test CA."`
	TLCP          bool     `help:"Have them talk mutual TLCP, with SM2 signing and encryption certificates. With --tls, one port serves both."`

	Rehearsal  bool   `xor:"mode" help:"Write a whole production set-up for this machine, with a test CA, a simulated HSM and one partner."`
	Production bool   `xor:"mode" help:"Take no shortcuts. Certificates and SM2 keys are left for you to supply."`
	Authority  string `placeholder:"HOST" help:"With --production, the host or host:port that partners call (agents.bank.example)."`
}

func (c *initCommand) Validate() error {
	if c.Authority != "" && !c.Production {
		return errors.New("--authority needs --production: otherwise, partners call --listen")
	} else if c.With != nil && (c.Production || c.Rehearsal) {
		return errors.New("--with adds sample callers and data, so it is for a development set-up; the guides show what to add to another")
	}
	return nil
}

func (c *initCommand) Run(ctx context.Context) error {
	sampleBank := c.Upstream == "" && devsetup.WantsSampleBank(c.With)
	if c.Upstream = cmp.Or(c.Upstream, "http://127.0.0.1:9000"); sampleBank {
		c.Upstream = "http://" + freeport.Address()
	}
	options := devsetup.Options{Upstream: c.Upstream, Listen: c.Listen, AdapterListen: c.AdapterListen, Encrypt: c.Encrypt, TLS: c.TLS, TLCP: c.TLCP, With: c.With, SampleBank: sampleBank}
	if c.Production {
		return c.production(options)
	} else if c.Rehearsal {
		return c.rehearsal(ctx, options)
	}
	if c.With != nil {
		options.At = devsetup.FreeAddresses()
	}
	if err := devsetup.Write(c.Dir, options); err != nil {
		return err
	}
	fmt.Printf(`Wrote a development set-up. Start both ends:

  qifeng serve -c %s
  qifeng adapter -c %s

Then point an MCP client at http://%[3]s/mcp, or an A2A client at http://%[3]s.
`, filepath.Join(c.Dir, devsetup.GatewayFile), filepath.Join(c.Dir, devsetup.AdapterFile), c.AdapterListen)
	steps, err := devsetup.NextSteps(c.Dir, options)
	fmt.Print(steps)
	return err
}

func (c *initCommand) production(options devsetup.Options) error {
	if err := devsetup.WriteProduction(c.Dir, options, cmp.Or(c.Authority, "agents.bank.example")); err != nil {
		return err
	}
	fmt.Printf(`Wrote a production set-up, with new ledger and context keys.

Supply what is marked SUPPLY in %s: the certificates, the HSM and the pins.
"qifeng app add" puts the first partner in place of the example. This command names whatever is still missing:

  qifeng check -c %[1]s

A new ledger refuses requests for its first clock window, which is 5 minutes.
%s is for the partner to complete.
`, filepath.Join(c.Dir, devsetup.GatewayFile), filepath.Join(c.Dir, devsetup.AdapterFile))
	return nil
}

func (c *initCommand) rehearsal(ctx context.Context, options devsetup.Options) error {
	slog.SetDefault(slog.New(slog.DiscardHandler)) // the SDKs log each call there
	if err := rehearsal.Write(ctx, c.Dir, options); err != nil {
		return err
	}
	upstream, _ := url.Parse(c.Upstream) // it was checked
	in := func(name string) string { return filepath.Join(c.Dir, name) }
	fmt.Printf(`Wrote a rehearsal of production, with a test CA and a SIMULATED HSM. Start these, each once the last is listening:
  qifeng demo --bank-port %s
  qifeng hsm simulate %s
  qifeng serve -c %s
  qifeng adapter -c %s
Then point an MCP client at http://%[5]s/mcp, or an A2A client at http://%[5]s, with the bearer token in %s.
`, cmp.Or(upstream.Port(), "PORT"), in(devsetup.DeviceFolder), in(devsetup.GatewayFile), in(devsetup.AdapterFile), c.AdapterListen, in("partner/agent.token"))
	return nil
}
