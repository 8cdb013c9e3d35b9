// Package testbed runs a real gateway on loopback, for the tests of several packages.
package testbed

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/internal/auth/policy"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/dev/devsetup"
	"github.com/qifeng-gateway/qifeng/internal/live"
	"github.com/qifeng-gateway/qifeng/internal/live/backends"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/ledger"
	"github.com/qifeng-gateway/qifeng/ledger/pebblestore"
	"github.com/qifeng-gateway/qifeng/proxy"
)

// ProcessWide excuses from leak checks the goroutines that a process has one of.
var ProcessWide = []goleak.Option{
	goleak.IgnoreAnyFunction("github.com/valyala/fasthttp.updateServerDate.func1"),
	goleak.IgnoreAnyFunction("github.com/dlclark/regexp2/v2.runClock"),
	goleak.IgnoreAnyFunction("github.com/qifeng-gateway/qifeng/internal/transport/sock.(*poller).run"),
}

// Options vary a Gateway from the set-up that init writes.
type Options struct {
	Encrypt bool
	// Probed lets the upstream see the gateway's probe of its revision, which is otherwise answered for it.
	Probed bool
	// Files may change the set-up before it is read, and Config what was read.
	Files  func(Folder)
	Config func(*config.Gateway)
	// Policy may wrap the PDP.
	Policy func(policy.PDP) policy.PDP
	// Signer may wrap the bank's key.
	Signer  func(hsmpool.Signer) hsmpool.Signer
	Batcher hsmpool.Options
	// Store may wrap the store.
	Store func(ledger.Store) ledger.Store
	Grace time.Duration
}

func (o Options) load(previous *live.Gateway, path string) (*live.Gateway, error) {
	cfg, err := config.LoadGateway(path)
	if err != nil {
		return nil, err
	}
	cfg.Admin = nil // its checks would write to the store and ask the PDP, where tests count both
	if o.Config != nil {
		o.Config(cfg)
	}
	if previous != nil && o.Policy != nil { // its PDP is wrapped already, and must not be kept
		unwrapped := *previous
		previous, unwrapped.PDP = &unwrapped, previous.PDP.(wrappedPolicy).inner
	}
	built, err := live.Build(previous, cfg)
	if err == nil && o.Policy != nil {
		built.PDP = wrappedPolicy{o.Policy(built.PDP), built.PDP}
	}
	return built, err
}

type wrappedPolicy struct {
	policy.PDP
	inner policy.PDP
}

// A Gateway is running, in front of an upstream.
type Gateway struct {
	Address  string
	Upstream *httptest.Server
	// Forwarded counts the requests that reached the upstream.
	Forwarded atomic.Int64
	Partner   *config.Adapter
	Config    *live.Gateway
	Store     ledger.Store
	Log       testkit.Log
	// Stop shuts the gateway down, and waits for it.
	Stop func()
	// Restart stops it, and starts another on the same address and store.
	Restart func()
	// Reload has it take up its files again, which must be in order.
	Reload func()
	Folder Folder
}

// Start runs a gateway until the test ends.
func Start(t testing.TB, upstream http.HandlerFunc, options Options) *Gateway {
	t.Helper()
	listener := testkit.Must(net.Listen("tcp", testkit.FreeAddress()))
	g := &Gateway{Address: listener.Addr().String()}
	g.Upstream = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !options.Probed && AnswerProbe(w, r) {
			return
		}
		g.Forwarded.Add(1)
		upstream(w, r)
	}))
	t.Cleanup(g.Upstream.Close)

	dir := t.TempDir()
	if err := devsetup.Write(dir, devsetup.Options{Upstream: g.Upstream.URL, Listen: g.Address, AdapterListen: "127.0.0.1:0", Encrypt: options.Encrypt}); err != nil {
		t.Fatal(err)
	}
	if g.Folder = (Folder{t, dir}); options.Files != nil {
		options.Files(g.Folder)
	}
	g.Partner = testkit.Must(config.LoadAdapter(filepath.Join(dir, devsetup.AdapterFile)))
	cfg := testkit.Must(options.load(nil, filepath.Join(dir, devsetup.GatewayFile)))
	g.Config = cfg
	reloads := make(chan os.Signal)
	load := func(running *live.Gateway) (*live.Gateway, error) {
		if running == nil {
			return cfg, nil
		}
		next, err := options.load(running, running.Path())
		if err != nil {
			t.Errorf("the reload was refused: %v", err)
		}
		return next, err
	}
	g.Reload = func() {
		done := func() int { return strings.Count(g.Log.String(), "the config was reloaded") }
		before := done()
		reloads <- syscall.SIGHUP
		testkit.Eventually(t, "the config is reloaded", func() bool { return done() > before })
	}
	signer := testkit.Must(hsmpool.Software(cfg.Signing.Keys[0].Software))
	if options.Signer != nil {
		signer = options.Signer(signer)
	}
	run := func() {
		batcher := testkit.Must(hsmpool.NewBatcher(options.Batcher, hsmpool.ScheduledSigner{Signer: signer, Validity: cfg.Signing.Keys[0].Validity}))
		g.Store = testkit.Must(pebblestore.Open(cfg.StateDir, pebblestore.Options{Window: cfg.Limits.ClockWindow.Duration, Logger: g.Log.Logger()}))
		store := g.Store
		if options.Store != nil {
			store = options.Store(store)
		}
		ctx, cancel := context.WithCancel(backends.WithRig(context.Background(), backends.Rig{Load: load, Batcher: batcher}))
		served := make(chan error)
		go func() {
			served <- proxy.Serve(ctx, "", proxy.Options{Listener: listener, Store: store, Logger: g.Log.Logger(), Reloads: reloads, Grace: options.Grace})
		}()
		g.Stop = sync.OnceFunc(func() {
			cancel()
			if err := <-served; err != nil {
				t.Errorf("the gateway failed: %v", err)
			}
			batcher.Close()
			if err := store.Close(); err != nil {
				t.Error(err)
			}
		})
		t.Cleanup(g.Stop)
	}
	g.Restart = func() {
		g.Stop()
		listener = testkit.Must(net.Listen("tcp", g.Address))
		run()
	}
	run()
	return g
}

// Verifier returns the partner's verifier for the answer to a request.
func Verifier(partner *config.Adapter, request *envelope.SignedRequest) *envelope.Verifier {
	return &envelope.Verifier{
		Keys:          envelope.NewKeyring(partner.BankKeys...),
		AppID:         request.AppID,
		RequestDigest: new(request.Digest()),
		Decrypter:     partner.Decrypter,
	}
}
