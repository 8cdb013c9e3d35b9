package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"runtime"
	"runtime/debug"

	"github.com/qifeng-gateway/qifeng/internal/dev/baseline"
)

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
	return serveHTTP(ctx, listener, handler)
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
	go tellAllocations(listener)
	return errors.Join(c.Serve.Run(ctx), listener.Close())
}

// tellAllocations tells each connection how many objects this process has allocated, until the listener closes.
// One that says "true" has the garbage collected first.
func tellAllocations(listener net.Listener) {
	var stats runtime.MemStats
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		var collect bool
		if _, _ = fmt.Fscanln(conn, &collect); collect {
			debug.FreeOSMemory()
		}
		runtime.ReadMemStats(&stats)
		_, _ = fmt.Fprintln(conn, stats.Mallocs) // the reader reports it
		_ = conn.Close()
	}
}
