package fuzz

import (
	"context"
	"fmt"
	"log/slog"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/live"
	"github.com/qifeng-gateway/qifeng/internal/state/storerpc"
	"github.com/qifeng-gateway/qifeng/internal/state/tasklog"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/ledger"
	"github.com/qifeng-gateway/qifeng/ledger/redisstore"
)

const (
	lease = 400 * time.Millisecond
	// answerWait is the upstream's timeout, for which a turn that a crash kept from it holds up its task.
	answerWait = 3 * time.Second
)

// A site is a bank of real processes:
//
//	partner → front → gateways → back → agent
//	                     └→ the store
type site struct {
	t           *testing.T
	agent       *agent
	partner     *partner
	front, back *balancer
	gateways    []*gateway
	store       backing
	// storeUp is held to start a gateway, which gives up if it finds no store.
	storeUp sync.RWMutex
}

func startSite(t *testing.T, command string, store backing) *site {
	s := &site{t: t, agent: newAgent(), store: store}
	upstream := httptest.NewServer(s.agent)
	t.Cleanup(upstream.Close)
	var addresses []string
	for range store.gateways {
		addresses = append(addresses, testkit.FreeAddress())
	}
	s.front, s.back = startBalancer(t, addresses...), startBalancer(t, upstream.Listener.Addr().String())

	dir := t.TempDir()
	run(t, command, "init", dir, "--listen", s.front.address, "--upstream", "http://"+s.back.address)
	s.partner = newPartner(t, testkit.Must(config.LoadAdapter(filepath.Join(dir, "adapter.yaml"))))
	written := string(testkit.Must(os.ReadFile(filepath.Join(dir, "gateway.yaml"))))
	for i, address := range addresses {
		g := &gateway{site: s, command: command, sent: s.front.events[address], config: filepath.Join(dir, fmt.Sprint(i, ".yaml"))}
		text := edit(t, written, `listen: "`+s.front.address, `listen: "`+address)
		text = edit(t, edit(t, text, "state_dir: state", store.config), "\nledger:\n", fmt.Sprintf("\nledger:\n  lease: %s\n", lease))
		text = edit(t, text, "upstream_timeout: 2m", fmt.Sprint("upstream_timeout: ", answerWait))
		if err := os.WriteFile(g.config, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		g.start(fmt.Sprint("--first-start=", i == 0))
		t.Cleanup(func() { g.stop(syscall.SIGKILL) })
		s.gateways = append(s.gateways, g)
	}
	if t.Failed() {
		t.FailNow()
	}
	return s
}

func run(t *testing.T, command string, args ...string) {
	t.Helper()
	if output, err := exec.Command(command, args...).CombinedOutput(); err != nil {
		t.Fatalf("%s %v: %v\n%s", command, args, err, output)
	}
}

func edit(t *testing.T, text, old, replacement string) string {
	if !strings.Contains(text, old) {
		t.Fatalf("gateway.yaml lacks %q", old)
	}
	return strings.Replace(text, old, replacement, 1)
}

// openBook reads the histories as the ledger commands do.
func openBook(t *testing.T, path string) *tasklog.Book {
	cfg := testkit.Must(live.Load(path))
	if cfg.Redis == nil {
		store := testkit.Must(storerpc.Dial(cfg.StateDir))
		t.Cleanup(func() { _ = store.Close() })
		return cfg.Book(guest{client: store})
	}
	cfg.Redis.Logger = slog.New(slog.DiscardHandler)
	store := testkit.Must(redisstore.Open(*cfg.Redis))
	t.Cleanup(func() { _ = store.Close() })
	return cfg.Book(store)
}

// A guest only reads the logs, through the gateway that has Pebble open.
type guest struct {
	ledger.Logs
	client *storerpc.Client
}

func (g guest) Read(ctx context.Context, name string, after envelope.Cursor, limit int) (ledger.Log, []ledger.Entry, error) {
	return g.client.Read(ctx, name, after, limit)
}

// A gateway is one "qifeng serve" after another, on one address.
type gateway struct {
	*site
	command, config string
	sent            *eventCounter
	process         *exec.Cmd
	log             *testkit.Log
}

func (g *gateway) start(flags ...string) {
	g.storeUp.RLock()
	defer g.storeUp.RUnlock()
	g.process, g.log = exec.Command(g.command, append([]string{"serve", "-c", g.config}, flags...)...), new(testkit.Log)
	g.process.Stderr = g.log
	if err := g.process.Start(); err != nil {
		panic(err)
	}
	for deadline := time.Now().Add(patience); !strings.Contains(g.log.String(), "listening"); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) || strings.Contains(g.log.String(), "qifeng: ") {
			g.t.Errorf("a gateway did not start:\n%s", g.log)
			return
		}
	}
}

func (g *gateway) signal(signal syscall.Signal) { _ = g.process.Process.Signal(signal) }

// stop requires that the process lived until the signal, and on SIGTERM ended well.
func (g *gateway) stop(signal syscall.Signal) {
	g.signal(signal)
	hung := time.AfterFunc(patience, func() { g.signal(syscall.SIGQUIT) })
	defer hung.Stop()
	_ = g.process.Wait()
	status := g.process.ProcessState.Sys().(syscall.WaitStatus)
	expected := signal == syscall.SIGKILL && status.Signal() == signal || signal == syscall.SIGTERM && status.ExitStatus() == 0
	if !expected || strings.Contains(g.log.String(), "DATA RACE") {
		g.t.Errorf("told %q, a gateway ended with %q:\n%s", signal, g.process.ProcessState, g.log)
	}
}
