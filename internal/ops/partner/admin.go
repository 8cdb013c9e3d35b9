package partner

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/qifeng-gateway/qifeng/internal/partner/callers"
)

// readinessLife is how long one round trip answers probes, which need no token.
const readinessLife = time.Second

// adminHandler serves the probes and the metrics. Readiness ends with ctx.
func (s *server) adminHandler(ctx context.Context) http.Handler {
	mux, ready := http.NewServeMux(), &readiness{server: s}
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if ready.try(ctx) != nil {
			http.Error(w, "gateway failing", http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(w, "gateway ok")
	})
	metrics := promhttp.HandlerFor(s.metrics.registry, promhttp.HandlerOpts{})
	mux.HandleFunc("GET /metrics", func(w http.ResponseWriter, r *http.Request) {
		g := s.take()
		defer g.calls.Done()
		got, want := sha256.Sum256([]byte(callers.Bearer(r.Header.Get("Authorization")))), sha256.Sum256([]byte(g.config.Admin.Token))
		if g.config.Admin.Token != "" && subtle.ConstantTimeCompare(got[:], want[:]) != 1 {
			w.Header().Set("WWW-Authenticate", "Bearer")
			http.Error(w, "the admin token is needed, as a bearer token", http.StatusUnauthorized)
			return
		}
		metrics.ServeHTTP(w, r)
	})
	return mux
}

// readiness is whether our key signs, the gateway accepts that, and its seal verifies.
type readiness struct {
	*server
	turn  sync.Mutex
	tried time.Time
	err   error
}

func (r *readiness) try(ctx context.Context) error {
	r.turn.Lock()
	defer r.turn.Unlock()
	if time.Since(r.tried) < readinessLife {
		return cmp.Or(ctx.Err(), r.err)
	}
	g := r.take()
	defer g.calls.Done()
	err := r.refresh(ctx, g)
	if err != nil && r.err == nil && ctx.Err() == nil {
		r.log.Warn("not ready", "error", err)
	}
	r.tried, r.err = time.Now(), err
	return err
}
