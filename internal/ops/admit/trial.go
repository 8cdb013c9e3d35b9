package admit

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/dev/child"
	"github.com/qifeng-gateway/qifeng/internal/dev/devca"
	"github.com/qifeng-gateway/qifeng/internal/dev/freeport"
	"github.com/qifeng-gateway/qifeng/internal/retry"
	"github.com/qifeng-gateway/qifeng/internal/state/audit"
)

// A trial is one playing of a scenario.
type trial struct {
	scenario
	*stage
	id, app    string
	group      int
	ofServices bool
	pair       devca.Pair // if it is over TLCP

	ctx  context.Context
	gate *gate

	observed, measured string
	took               time.Duration

	mu      sync.Mutex
	trouble error
}

// caseTimeout turns a hang into a failed case.
const caseTimeout = time.Minute

func (t *trial) perform(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, caseTimeout)
	defer cancel()
	began := time.Now()
	t.ctx, t.gate = ctx, t.bank.newGate()
	defer t.gate.open()
	if t.observed = t.play(t); t.trouble != nil {
		t.observed = fmt.Sprintf("%s (the case went wrong: %v)", t.observed, t.trouble)
	}
	t.took = time.Since(began)
}

// ok fails the case on an error, and lets it go on, so that it mends what it broke.
func (t *trial) ok(err error) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.trouble = errors.Join(t.trouble, err)
	return err == nil
}

func (t *trial) await(what string, holds func() bool) {
	for !holds() {
		if !retry.Sleep(t.ctx, 50*time.Millisecond) {
			t.ok(errors.New("gave up waiting until " + what))
			return
		}
	}
}

// gateway returns the first or the second. In the embedded set-up they are the same.
func (t *trial) gateway(n int) *child.Process { return t.Gateways[n%len(t.Gateways)] }

// crash kills a gateway, and starts it again.
func (t *trial) crash(n int) { t.restart(t.gateway(n)) }

func (t *trial) restart(p *child.Process) {
	t.ok(p.Kill())
	t.ok(p.Start(t.ctx))
}

func (t *trial) command(args ...string) string {
	output, err := t.Run(t.ctx, args...)
	t.ok(err)
	return output
}

// startAdapter runs "qifeng adapter" for the case's app, until the deployment stops.
func (t *trial) startAdapter() *child.Process {
	name := "adapter-" + t.id + ".yaml"
	p := t.Adapter(name, freeport.Address())
	config, err := render("adapter.yaml.tmpl", map[string]string{"Listen": p.Address, "Front": t.Front, "App": t.app})
	t.ok(errors.Join(err, os.WriteFile(t.Path(name), config, 0o644), p.Start(t.ctx)))
	return p
}

func (t *trial) awaitAudit(holds func(observation) bool) {
	t.await("the audit log has caught up", func() bool {
		seen, err := t.observe()
		return !t.ok(err) || holds(seen)
	})
}

// awaitEnd waits until the gateway has recorded the end of one of the app's calls.
func (t *trial) awaitEnd() {
	t.awaitAudit(func(seen observation) bool {
		return slices.ContainsFunc(seen.records, func(r audit.Record) bool { return r.App == t.app && !r.Ended.IsZero() })
	})
}

// awaitList waits for each gateway's list of tools. It asks as another app, and
// the gateway answers by itself, so the case's evidence stays its own.
func (t *trial) awaitList(route, what string, holds func(*answer) bool) {
	probe := t.as(probeApp)
	for i := range t.Gateways {
		t.await(what, func() bool { return holds(probe.ask(rpc(route, "tools/list", "").via(t, i))) })
	}
}

func (t *trial) awaitService() {
	t.awaitList("/mcp", "the gateways serve again", func(list *answer) bool { return list.has("loan_limit") })
	// Refusals are counted with the next seal, and these must not fall to the next case.
	t.awaitAudit(func(seen observation) bool { return isSealed(seen.log) })
}
