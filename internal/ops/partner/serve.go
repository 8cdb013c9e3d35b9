package partner

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"reflect"
	"sync"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/live/backends"
	"github.com/qifeng-gateway/qifeng/internal/live/selftest"
	"github.com/qifeng-gateway/qifeng/internal/ops/daemon"
	"github.com/qifeng-gateway/qifeng/internal/retry"
	"github.com/qifeng-gateway/qifeng/proxy/adapter"
)

// A server is an adapter's process, which outlasts a reload.
type server struct {
	path     string
	log      *slog.Logger
	metrics  *metrics
	keychain *backends.Keychain

	mu      sync.Mutex
	current *generation
	retired sync.WaitGroup // the generations that still have calls
}

// A generation is the adapter under one config. A call keeps the one that took it.
type generation struct {
	*adapter.Adapter
	config  *config.Adapter
	handler http.Handler
	calls   sync.WaitGroup

	settings     adapter.Config
	closeDevices func()
	releaseTLCP  func()
	// before is closed once all earlier generations have ended. Their calls may use this one's devices.
	before <-chan struct{}
}

// ServeAdapter runs the local endpoint of an adapter.yaml until ctx ends. Each of reloads has the file read again.
func ServeAdapter(ctx context.Context, configPath string, reloads <-chan os.Signal, log *slog.Logger) (err error) {
	if err := selftest.Run(); err != nil {
		return err
	}
	s := &server{path: configPath, log: log, keychain: &backends.Keychain{Log: log}}
	defer s.keychain.Close()
	s.metrics = newMetrics(s)
	if s.current, err = s.open(nil); err != nil {
		return err
	}
	defer func() {
		s.retired.Wait()
		err = errors.Join(err, s.current.Close())
		s.current.closeDevices()
	}()
	cfg := s.current.config
	listener, err := listenLocally(cfg)
	if err != nil {
		return err
	}
	var loops sync.WaitGroup
	defer loops.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	if cfg.Admin.Listen != "" {
		admin, err := net.Listen("tcp", cfg.Admin.Listen)
		if err != nil {
			return errors.Join(fmt.Errorf("admin.listen: %w", err), listener.Close())
		}
		log.Info("the probes and metrics are served", "url", "http://"+admin.Addr().String()+"/")
		loops.Go(func() { _ = daemon.ServeHTTP(ctx, admin, s.adminHandler(ctx)) }) // it outlasts every error but its end
	}
	reloaded := make(chan struct{}, 1)
	loops.Go(func() { s.keepReloading(ctx, reloads, reloaded) })
	loops.Go(func() { s.followKeySet(ctx, reloaded) })
	log.Info("adapter listening", "address", listener.Addr(), "gateway", cfg.Gateway, "app", cfg.AppID)
	return daemon.ServeHTTP(ctx, listener, s)
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.metrics.open.Inc()
	defer s.metrics.open.Dec()
	g := s.take()
	defer g.calls.Done()
	g.handler.ServeHTTP(w, r)
}

// take returns the generation in force, which stays open until its calls are Done.
func (s *server) take() *generation {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.current.calls.Add(1)
	return s.current
}

// open reads the config, and makes the generation that follows the running one, if any. If it fails, nothing has changed.
func (s *server) open(running *generation) (_ *generation, err error) {
	cfg, err := config.LoadAdapter(s.path)
	if err != nil {
		return nil, err
	}
	g, create := &generation{config: cfg}, adapter.New
	if running != nil {
		if err := running.config.CheckSuccessor(cfg); err != nil {
			return nil, fmt.Errorf("%s: %w", s.path, err)
		}
		create = running.Successor
	}
	if g.releaseTLCP, err = s.keychain.Open(cfg.TLCPKeys...); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			g.releaseTLCP()
		}
	}()
	// Unchanged devices stay open, as a token may have no room for a second set of sessions.
	keepsDevices := running != nil && sameDevices(running.config, cfg)
	if keepsDevices {
		g.settings, g.closeDevices = AdapterConfig(cfg, s.log), func() {}
		if g.settings.Signer = running.settings.Signer; cfg.Decrypter == nil && cfg.DecryptionKeys != nil {
			g.settings.Decrypter = running.settings.Decrypter
		}
	} else if g.settings, g.closeDevices, err = openAdapterConfig(cfg, s.log); err != nil {
		return nil, err
	}
	g.settings.Observer = s.metrics
	if g.Adapter, err = create(g.settings); err != nil {
		g.closeDevices()
		return nil, err
	}
	if keepsDevices {
		g.closeDevices, running.closeDevices = running.closeDevices, g.closeDevices
	}
	if g.handler = g.Adapter; len(cfg.Callers) > 0 {
		g.handler = cfg.Callers.Identify(g.handler)
	} else {
		s.log.Warn("the config has dev: true and no callers, so any local program can have requests signed")
	}
	return g, nil
}

// sameDevices reports whether both configs sign in the same devices, and decrypt in the same or in none.
func sameDevices(a, b *config.Adapter) bool {
	inSoftware := func(c *config.Adapter) bool { return c.Decrypter != nil || c.DecryptionKeys == nil }
	return b.SigningKey.Software == nil && reflect.DeepEqual(a.SigningKey, b.SigningKey) &&
		(inSoftware(a) && inSoftware(b) || reflect.DeepEqual(a.DecryptionKeys, b.DecryptionKeys))
}

func (s *server) keepReloading(ctx context.Context, reloads <-chan os.Signal, reloaded chan<- struct{}) {
	for retry.Await(ctx, reloads) {
		err := s.reload()
		if s.metrics.reloaded(err); err != nil {
			s.log.Error("the config was not reloaded, and the old one stays in force", "error", err)
			continue
		}
		s.log.Info("the config was reloaded")
		retry.Nudge(reloaded)
	}
}

func (s *server) reload() error {
	old := s.current // which only this goroutine changes
	next, err := s.open(old)
	if err != nil {
		return err
	}
	ended := make(chan struct{})
	next.before = ended
	s.mu.Lock()
	s.current = next
	s.mu.Unlock()
	s.retired.Go(func() {
		defer close(ended)
		old.calls.Wait()
		if err := old.Close(); err != nil {
			s.log.Error("ALERT: the evidence of the previous config was not finished", "alert", true, "error", err)
		}
		if old.releaseTLCP(); old.before != nil {
			<-old.before
		}
		old.closeDevices()
	})
	return nil
}

// followKeySet asks at the start, after each reload, and at the config's interval. After a failure it asks sooner.
func (s *server) followKeySet(ctx context.Context, reloaded <-chan struct{}) {
	backoff, failing := retry.Backoff{First: 2 * time.Second, Last: time.Minute}, false
	for ctx.Err() == nil {
		var due <-chan time.Time
		g := s.take()
		if set := g.config.KeySet; set != nil {
			err := s.refresh(ctx, g)
			if err == nil {
				backoff.Reset()
				due = time.After(set.Interval)
			} else if due = time.After(min(backoff.Next(), set.Interval)); !failing && ctx.Err() == nil {
				s.log.Warn("the bank's key set cannot be had", "error", err)
			}
			failing = err != nil
		}
		g.calls.Done()
		select {
		case <-ctx.Done():
		case <-reloaded:
		case <-due:
		}
	}
}

func (s *server) refresh(ctx context.Context, g *generation) error {
	err := g.Refresh(ctx)
	if err == nil {
		s.metrics.contact.SetToCurrentTime()
	}
	return err
}

func listenLocally(cfg *config.Adapter) (net.Listener, error) {
	if cfg.Socket != "" {
		return cfg.Callers.Listen(cfg.Socket)
	}
	return net.Listen("tcp", cfg.Listen)
}
