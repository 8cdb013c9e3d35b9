// Package tasks records A2A tasks and serves their streams from the ledger.
//
//	turn → recorder → ledger → reader
//
// A turn forwards a send. A recorder is a task's one writer, and belongs to the
// server. A reader is one receiver's cursor, for replay and live events alike.
// An MCP or plain stream that is to be resumable is recorded and read in the same way, as a tape.
package tasks

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/retry"
	"github.com/qifeng-gateway/qifeng/internal/state/owners"
	"github.com/qifeng-gateway/qifeng/internal/state/tasklog"
	"github.com/qifeng-gateway/qifeng/internal/state/vault"
	"github.com/qifeng-gateway/qifeng/internal/transport/upstream"
	"github.com/qifeng-gateway/qifeng/ledger"
)

// upkeepInterval is how soon an orphan is noticed, and a change whose news was lost.
const upkeepInterval = time.Second

// Options configure a Manager.
type Options struct {
	Book    *tasklog.Book
	Owners  *owners.Table
	Readers vault.Table[Readers]
	// Agent returns the upstream of an A2A route, or nil.
	Agent func(route string) *upstream.Client
	// Recorders is the most tasks that are followed at a time.
	Recorders         int
	MaxEvent, MaxBody int
	// TailMemory is shared by the latest events of all tasks, which spare their readers a trip to the store.
	TailMemory int
	// Timeout covers an upstream's whole answer, or a stream's first event.
	Timeout time.Duration
	// Oversee is told of each task while it is followed. An adopted one was begun by no turn of ours.
	Oversee func(task tasklog.Task, entry owners.Entry, adopted bool) (stop func())
	Log     *slog.Logger
}

// A Manager runs one gateway's recorders.
type Manager struct {
	Options
	feeds     feeds
	slots     chan struct{} // one for each turn or recorder
	folds     chan struct{} // a fold holds a whole task in memory
	recorders sync.Map      // those that hold a lease

	// Recorders hand over when serving ends. Turns still wait for their answers
	// while alive lasts, or their outcome would be unknown.
	serving, alive context.Context
	kill           context.CancelFunc
	loops          sync.WaitGroup
}

// New returns a Manager, which must be started.
func New(options Options) *Manager {
	return &Manager{Options: options, slots: make(chan struct{}, options.Recorders), folds: make(chan struct{}, 4)}
}

// Start takes over orphaned tasks until ctx ends.
func (m *Manager) Start(ctx context.Context) {
	m.serving = ctx
	m.alive, m.kill = context.WithCancel(context.WithoutCancel(ctx))
	m.loops.Go(func() { m.Book.Logs.Watch(m.alive, m.feeds.wake) })
	m.loops.Go(func() { retry.Every(m.alive, upkeepInterval, m.feeds.tick) })
	m.loops.Go(func() { retry.Every(m.alive, m.Book.Lease/3, m.renewLeases) })
	m.loops.Go(func() { retry.Every(m.serving, min(upkeepInterval, m.Book.Lease/2), m.adoptOrphans) })
}

// Close follows the end of Start's context. It waits until every task has been
// handed over, and once grace ends, gives up on turns that have no answer yet.
func (m *Manager) Close(grace context.Context) {
	defer context.AfterFunc(grace, m.kill)()
	for range cap(m.slots) {
		m.slots <- struct{}{}
	}
	m.kill()
	m.loops.Wait()
}

// Busy says how many of Options.Recorders are taken.
func (m *Manager) Busy() int { return len(m.slots) }

// spawn runs work in a slot, if there is one.
func (m *Manager) spawn(work func()) bool {
	if m.serving.Err() != nil {
		return false
	}
	select {
	case m.slots <- struct{}{}:
	default:
		return false
	}
	go func() {
		defer func() { <-m.slots }()
		work()
	}()
	return true
}

// renewLeases works side by side, since a store commits together what comes together.
func (m *Manager) renewLeases() {
	var renewals sync.WaitGroup
	turns := make(chan struct{}, 256)
	for key := range m.recorders.Range {
		turns <- struct{}{}
		renewals.Go(func() {
			// Other errors can wait: the store refuses a replaced writer's appends.
			r := key.(*recorder)
			if err := r.writer.Renew(m.alive); errors.Is(err, ledger.ErrFenced) {
				r.stop(err)
			}
			<-turns
		})
	}
	renewals.Wait()
}

func (m *Manager) adoptOrphans() {
	names, _ := m.Book.Logs.Orphans(m.serving) // the store logs its own outages
	var acquired sync.WaitGroup                // or the next scan would find the same ones
	defer acquired.Wait()
	for _, name := range names {
		task := tasklog.Named(name)
		if m.Agent(task.Route) == nil && !isTape(task) {
			continue
		}
		acquired.Add(1)
		if !m.spawn(func() {
			r, err := m.acquire(task)
			if acquired.Done(); err == nil {
				r.adopt()
			}
		}) {
			acquired.Done()
			return
		}
	}
}
