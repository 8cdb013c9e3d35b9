package proxy

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/transport/h2"
	"github.com/qifeng-gateway/qifeng/proxy/internal/front"
	"github.com/qifeng-gateway/qifeng/proxy/internal/http1"
	"github.com/qifeng-gateway/qifeng/proxy/internal/http2"
	"github.com/qifeng-gateway/qifeng/proxy/internal/pipeline"
)

const defaultGrace = 10 * time.Second

// serve puts the HTTP servers in front of the pipeline, until ctx ends.
// When it returns, no call is running, and each has its outcome in the audit log.
func serve(ctx context.Context, listener net.Listener, parts pipeline.Parts, grace time.Duration) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	gateway, err := pipeline.Start(ctx, listener.Addr(), parts)
	if err != nil {
		return errors.Join(err, listener.Close())
	}
	limits := parts.Config.Limits
	older := http1.New(http1.Serving(gateway.Handle), int(limits.RequestHeaders))
	newer := http2.Server{Handler: gateway.Handle, MaxHeader: int(limits.RequestHeaders), RequestTimeout: limits.RequestTimeout.Duration, WriteTimeout: limits.WriteTimeout.Duration}
	server := front.New(listener, front.Options{
		Serve: func(c *front.Conn) {
			if c.ALPN == h2.Protocol {
				newer.Serve(c)
			} else {
				older.Serve(c)
			}
		},
		Secure: gateway.Acceptor(h2.Protocol, "http/1.1"), Log: gateway.Log(), Entrance: gateway.Entrance(), Connections: int(limits.Connections),
		RequestTimeout: limits.RequestTimeout.Duration, WriteTimeout: limits.WriteTimeout.Duration,
	})
	served := make(chan error, 1)
	go func() {
		defer stop()
		served <- server.Serve()
	}()
	<-ctx.Done()

	patience, cancel := context.WithTimeout(context.WithoutCancel(ctx), grace)
	defer cancel()
	if server.Stop(patience) != nil {
		gateway.Log().Warn("the calls that are still open are cancelled", "connections", server.Connections())
		gateway.EndCalls()
		last, cancel := context.WithTimeout(context.Background(), pipeline.LastWord)
		defer cancel()
		if server.Stop(last) != nil {
			server.Cut()
		}
	}
	return errors.Join(<-served, gateway.Stop(patience))
}
