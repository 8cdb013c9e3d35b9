package services

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/net/netutil"

	"github.com/qifeng-gateway/qifeng/internal/config"
)

// publicConnections keeps strangers from using up the descriptors and the memory of a gateway in the same process.
const publicConnections = 1024

// A listener is one service's HTTP server.
type listener struct {
	name     string
	handler  http.Handler
	public   bool // so anyone may call it, and it has no streams
	of       func(config.Services) config.Listener
	settings atomic.Pointer[config.Listener]
	server   *http.Server // once it listens
}

// secure gives new connections a config's certificates.
func (l *listener) secure(cfg *config.Gateway) { l.settings.Store(new(l.of(cfg.Services))) }

func (l *listener) listen(log *slog.Logger, healthy func() bool) error {
	socket, err := net.Listen("tcp", l.settings.Load().Address)
	if err != nil {
		return fmt.Errorf("services.%s: %w", l.name, err)
	}
	if l.public {
		socket = netutil.LimitListener(socket, publicConnections)
	}
	if l.settings.Load().TLS != nil {
		socket = tls.NewListener(socket, &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return l.settings.Load().TLS, nil }})
	}
	l.server = &http.Server{
		ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelDebug),
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/healthz" {
				l.handler.ServeHTTP(w, r)
			} else if !healthy() {
				http.Error(w, "the database is down", http.StatusServiceUnavailable)
			}
		}),
	}
	if s := l.server; l.public {
		s.ReadTimeout, s.WriteTimeout, s.IdleTimeout, s.MaxHeaderBytes = 10*time.Second, 30*time.Second, 10*time.Second, 64<<10
	}
	go func() { _ = l.server.Serve(socket) }() // it ends only when it is shut down
	log.Info("service listening", "service", l.name, "address", socket.Addr())
	return nil
}

// shutDown cuts the streams, so that none looks complete.
func (l *listener) shutDown() {
	if l.server == nil {
		return
	}
	grace, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	if l.server.Shutdown(grace) != nil {
		_ = l.server.Close() // there is nothing more to try
	}
}
