package main

import (
	"fmt"
	"path/filepath"

	"github.com/qifeng-gateway/qifeng/internal/devsetup"
)

type initCommand struct {
	Dir           string `arg:"" help:"The folder to fill. Nothing in it is overwritten."`
	Upstream      string `default:"http://127.0.0.1:9000" placeholder:"URL" help:"The server behind /mcp, /a2a/ and /http/ (${default})."`
	Listen        string `default:"127.0.0.1:8443" placeholder:"ADDR" help:"The gateway's address (${default})."`
	AdapterListen string `default:"127.0.0.1:8444" placeholder:"ADDR" help:"The adapter's address (${default})."`
	Encrypt       bool   `help:"Encrypt the answers on every route."`
}

func (c *initCommand) Run() error {
	err := devsetup.Write(c.Dir, devsetup.Options{Upstream: c.Upstream, Listen: c.Listen, AdapterListen: c.AdapterListen, Encrypt: c.Encrypt})
	if err != nil {
		return err
	}
	fmt.Printf(`Wrote a development set-up. Start both ends:

  qifeng serve -c %s
  qifeng adapter -c %s

Then point an MCP client at http://%[3]s/mcp, or an A2A client at http://%[3]s.
`, filepath.Join(c.Dir, devsetup.GatewayFile), filepath.Join(c.Dir, devsetup.AdapterFile), c.AdapterListen)
	return nil
}
