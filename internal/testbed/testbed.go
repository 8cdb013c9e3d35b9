// Package testbed runs a real gateway on loopback, for the tests of several packages.
package testbed

import (
	"bytes"
	"context"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/devsetup"
	"github.com/qifeng-gateway/qifeng/ledger/pebblestore"
	"github.com/qifeng-gateway/qifeng/proxy"
)

// FasthttpsOwn excuses fasthttp's clock and idle workers from leak checks.
var FasthttpsOwn = []goleak.Option{
	goleak.IgnoreAnyFunction("github.com/valyala/fasthttp.updateServerDate.func1"),
	goleak.IgnoreAnyFunction("github.com/valyala/fasthttp.(*workerPool).Start.func2"),
	goleak.IgnoreTopFunction("github.com/valyala/fasthttp.(*workerPool).workerFunc"),
}

// Must panics on an error that no test expects.
func Must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// Eventually waits for a condition.
func Eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); !condition(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// Need skips a test that lacks something, or under CI fails it.
func Need(t testing.TB, what string, err error) {
	t.Helper()
	if err != nil && os.Getenv("CI") != "" {
		t.Fatalf("%s is needed: %v", what, err)
	} else if err != nil {
		t.Skipf("%s is needed, and \"make test\" installs it: %v", what, err)
	}
}

// A Log collects what is written to it.
type Log struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *Log) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *Log) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// Await waits for a text to be logged.
func (l *Log) Await(t testing.TB, text string) {
	t.Helper()
	Eventually(t, "the log says "+text, func() bool { return strings.Contains(l.String(), text) })
}

// Logger logs to l, at every level.
func (l *Log) Logger() *slog.Logger {
	return slog.New(slog.NewTextHandler(l, &slog.HandlerOptions{Level: slog.LevelDebug}))
}

// Options vary a Gateway from the set-up that init writes.
type Options struct {
	Encrypt bool
	Config  func(*config.Gateway)
	// Signer may wrap the bank's key.
	Signer  func(hsmpool.Signer) hsmpool.Signer
	Batcher hsmpool.Options
}

// A Gateway is running, in front of an upstream.
type Gateway struct {
	Address  string
	Upstream *httptest.Server
	// Forwarded counts the requests that reached the upstream.
	Forwarded atomic.Int64
	Partner   *config.Adapter
	Store     *pebblestore.Store
	Log       Log
	// Stop shuts the gateway down, and waits for it.
	Stop func()
}

// Start runs a gateway until the test ends.
func Start(t testing.TB, upstream http.HandlerFunc, options Options) *Gateway {
	t.Helper()
	listener := Must(net.Listen("tcp", "127.0.0.1:0"))
	g := &Gateway{Address: listener.Addr().String()}
	g.Upstream = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		g.Forwarded.Add(1)
		upstream(w, r)
	}))
	t.Cleanup(g.Upstream.Close)

	dir := t.TempDir()
	if err := devsetup.Write(dir, devsetup.Options{Upstream: g.Upstream.URL, Listen: g.Address, AdapterListen: "127.0.0.1:0", Encrypt: options.Encrypt}); err != nil {
		t.Fatal(err)
	}
	g.Partner = Must(config.LoadAdapter(filepath.Join(dir, devsetup.AdapterFile)))
	cfg := Must(config.LoadGateway(filepath.Join(dir, devsetup.GatewayFile)))
	if options.Config != nil {
		options.Config(cfg)
	}
	signer := Must(hsmpool.Software(cfg.Signing.Keys[0].Software))
	if options.Signer != nil {
		signer = options.Signer(signer)
	}
	batcher := Must(hsmpool.NewBatcher(options.Batcher, hsmpool.ScheduledSigner{Signer: signer, Validity: cfg.Signing.Keys[0].Validity}))
	g.Store = Must(pebblestore.Open(cfg.StateDir, pebblestore.Options{Window: cfg.Limits.ClockWindow.Duration, Logger: g.Log.Logger()}))

	ctx, cancel := context.WithCancel(context.Background())
	served := make(chan error)
	go func() { served <- proxy.Serve(ctx, listener, cfg, batcher, g.Store, g.Log.Logger()) }()
	g.Stop = sync.OnceFunc(func() {
		cancel()
		if err := <-served; err != nil {
			t.Errorf("the gateway failed: %v", err)
		}
		batcher.Close()
		if err := g.Store.Close(); err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(g.Stop)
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
