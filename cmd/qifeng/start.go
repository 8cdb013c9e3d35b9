package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"

	"github.com/qifeng-gateway/qifeng/internal/dev/devsetup"
	"github.com/qifeng-gateway/qifeng/internal/ops/demo"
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
	Dir           string `arg:"" help:"The folder to fill. Nothing in it is overwritten."`
	Upstream      string `default:"http://127.0.0.1:9000" placeholder:"URL" help:"The server behind /mcp, /a2a/ and /http/, by its base URL or one that ends in /mcp (${default})."`
	Listen        string `default:"127.0.0.1:8443" placeholder:"ADDR" help:"The gateway's address (${default})."`
	AdapterListen string `default:"127.0.0.1:8444" placeholder:"ADDR" help:"The adapter's address (${default})."`
	Encrypt       bool   `help:"Encrypt the answers on every route."`

	Production bool   `help:"Take no shortcuts. Certificates and SM2 keys are left for you to supply."`
	Authority  string `placeholder:"HOST" help:"With --production, the host or host:port that partners call (agents.bank.example)."`
}

func (c *initCommand) Validate() error {
	if c.Authority != "" && !c.Production {
		return errors.New("--authority needs --production: in development, partners call --listen")
	}
	return nil
}

func (c *initCommand) Run() error {
	options := devsetup.Options{Upstream: c.Upstream, Listen: c.Listen, AdapterListen: c.AdapterListen, Encrypt: c.Encrypt}
	if c.Production {
		return c.production(options)
	}
	if err := devsetup.Write(c.Dir, options); err != nil {
		return err
	}
	fmt.Printf(`Wrote a development set-up. Start both ends:

  qifeng serve -c %s
  qifeng adapter -c %s

Then point an MCP client at http://%[3]s/mcp, or an A2A client at http://%[3]s.
`, filepath.Join(c.Dir, devsetup.GatewayFile), filepath.Join(c.Dir, devsetup.AdapterFile), c.AdapterListen)
	return nil
}

func (c *initCommand) production(options devsetup.Options) error {
	if err := devsetup.WriteProduction(c.Dir, options, cmp.Or(c.Authority, "agents.bank.example")); err != nil {
		return err
	}
	fmt.Printf(`Wrote a production set-up, with new ledger and context keys.

Supply what is marked SUPPLY in %s: the TLS certificates, the HSM, the
first partner's public keys, and the pins. This command names whatever is still missing:

  qifeng check -c %[1]s

A new ledger refuses requests for its first clock window, which is 5 minutes.
%s is for the partner to complete.
`, filepath.Join(c.Dir, devsetup.GatewayFile), filepath.Join(c.Dir, devsetup.AdapterFile))
	return nil
}
