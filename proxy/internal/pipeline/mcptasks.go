package pipeline

import (
	"sync"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/state/owners"
	"github.com/qifeng-gateway/qifeng/internal/state/tasklog"
)

// No recorder follows an MCP task, and nobody need ask for its end. So its watch
// has a lease, which the rounds renew, and all such watches have a bound together.
const (
	mcpWatchLease  = time.Hour
	mcpWatchMemory = 32 << 20
	// mcpWatchWeight is about the memory of a watch, besides what the caller has named.
	mcpWatchWeight = 2 << 10
)

// mcpWatches has the MCP tasks that are decided again as promptly as those being recorded. The rounds see to any other.
type mcpWatches struct {
	sync.Mutex
	byTask map[tasklog.Task]*mcpWatch
	weight int
}

type mcpWatch struct {
	weight int
	lease  *time.Timer
	stop   func()
}

// overseeMCPTask is for a task that a call has just begun, or given input.
func (g *Gateway) overseeMCPTask(task tasklog.Task, entry owners.Entry) {
	g.watchMCPTask(task, entry, mcpWatchMemory)
	if _, why := g.current.Load().termsOf(task, entry); why != nil { // the config changed during the call
		g.recaller.Reconsider(task)
	}
}

// watchMCPTask replaces the task's watch, unless all would then weigh more than room.
// Another gateway may give the task input from a caller with other rights, so a refusal is checked against the ledger.
func (g *Gateway) watchMCPTask(task tasklog.Task, entry owners.Entry, room int) {
	w := &mcpWatch{weight: mcpWatchWeight + entry.Weight(), stop: g.watchTask(task, entry, g.recaller.Reconsider)}
	all := &g.mcpTasks
	all.Lock()
	defer all.Unlock()
	earlier := all.byTask[task]
	if all.drop(task); all.weight+w.weight > room && (earlier == nil || w.weight > earlier.weight) {
		w.stop()
		return
	}
	w.lease = time.AfterFunc(mcpWatchLease, func() { all.forget(task) })
	all.byTask[task], all.weight = w, all.weight+w.weight
}

func (all *mcpWatches) forget(task tasklog.Task) {
	all.Lock()
	defer all.Unlock()
	all.drop(task)
}

// drop needs the lock.
func (all *mcpWatches) drop(task tasklog.Task) {
	if w := all.byTask[task]; w != nil {
		w.stop()
		w.lease.Stop()
		all.weight -= w.weight
		delete(all.byTask, task)
	}
}

// close ends the leases, which would keep a stopped gateway in memory.
func (all *mcpWatches) close() {
	all.Lock()
	defer all.Unlock()
	for task := range all.byTask {
		all.drop(task)
	}
}
