package catalogue

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/content/poll"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
	"github.com/qifeng-gateway/qifeng/internal/retry"
	"github.com/qifeng-gateway/qifeng/internal/state/vault"
	"github.com/qifeng-gateway/qifeng/internal/transport/upstream"
)

// Servers are first looked at in turns, so that their lists are not all in memory at once.
const (
	atOnce = 8
	// A turn ends with the look, after silentTurn if the server has not begun to answer, and otherwise after longestTurn.
	silentTurn, longestTurn = 300 * time.Millisecond, 3 * time.Second
	// lateness is how long after its turn a server may keep the route's lists waiting.
	lateness = 2 * time.Second
)

// Settings are one MCP route's catalogue.
type Settings struct {
	Classes *Classes
	// Closed refuses what is not listed. PinFile may be empty only without it, and is a folder on a route that gathers.
	Closed  bool
	PinFile string
	Poll    time.Duration
}

// A Keeper compares the definitions of a route's servers with their pins, again and again.
type Keeper struct {
	Settings
	route   *call.Route
	watches []*watch // one for each of the route's Upstreams
	changes vault.Table[Changes]
	log     *slog.Logger
	feed    *Feed             // or nil
	tell    func(list string) // or nil
	settled chan struct{}     // closed once each server has had its first chance

	view       atomic.Pointer[View]
	publishing sync.Mutex
	seen       [kinds]Changes // guarded by publishing
}

// NewKeeper returns a Keeper, which must be Run. The client must not be in use yet.
func NewKeeper(settings Settings, client *upstream.Client, changes vault.Table[Changes], log *slog.Logger) *Keeper {
	k := &Keeper{Settings: settings, route: client.Route, changes: changes, log: log.With("route", client.Route.Path), settled: make(chan struct{})}
	v, unpinned := &View{Settings: &k.Settings, route: k.route, groups: new(sync.Map)}, PinSet{}.version(k.Classes)
	for place, server := range client.Upstreams() {
		s := &standing{prefix: server.Route.Server.Prefix, pinned: k.PinFile != "", version: unpinned}
		k.watches, v.servers = append(k.watches, k.newWatch(place, server)), append(v.servers, [kinds]*standing{s, s, s})
	}
	v.Version = v.version()
	k.view.Store(v)
	return k
}

// OnChange has tell hear of each change to a list, such as "tools". It must precede Run.
func (k *Keeper) OnChange(tell func(list string)) { k.tell = tell }

// Succeed keeps what the route's earlier Keeper has read and seen. Each server is still compared again. It must precede Run.
func (k *Keeper) Succeed(earlier *Keeper) {
	if earlier == nil || earlier.PinFile != k.PinFile {
		return
	}
	v, before := k.view.Load(), earlier.view.Load()
	for _, old := range earlier.watches {
		server := old.client.Route
		place := k.route.ServerOf(server.Server.Prefix + "*")
		if place < 0 || k.watches[place].client.Route.Server != server.Server {
			continue
		}
		w := k.watches[place]
		// So a server that is slow to list stays in the lists. Calls to it wait for the new comparison.
		if w.succeed(old); k.route.Gathers() && k.Closed == earlier.Closed && w.client.Route.Upstream.String() == server.Upstream.String() {
			v.servers[place] = before.servers[old.place]
		}
	}
	v.Version = v.version()
	for kind := range kinds {
		k.note(kind, earlier.seenOf(kind))
	}
}

func (k *Keeper) polls() bool { return k.PinFile != "" || k.feed != nil || k.route.Gathers() }

// Current returns a comparison that can be believed about these kinds. It waits for one if there is cause.
// On a route that gathers, it waits for no server in particular, and hides those that cannot be compared.
func (k *Keeper) Current(ctx context.Context, about ...Kind) (*View, error) {
	var err error
	if k.route.Gathers() {
		_, err = retry.Receive(ctx, k.settled)
	} else if k.polls() {
		err = k.watches[0].await(ctx, about...)
	}
	if err != nil {
		return nil, err
	}
	return k.view.Load(), nil
}

// CurrentFor is Current for one operation, which waits only for the server that it goes to.
func (k *Keeper) CurrentFor(ctx context.Context, op *call.Operation) (*View, error) {
	if !k.route.Gathers() {
		return k.Current(ctx, KindsUsedBy(op)...)
	}
	if w := k.watchOf(op); w != nil && !op.Cancels {
		if err := w.await(ctx, KindsUsedBy(op)...); err != nil {
			return nil, fmt.Errorf("the server %s: %w", w.client.Route.Server.Name, err)
		}
	} else if op.Name != mcp.Discover && !op.Cancels {
		return k.Current(ctx)
	}
	return k.view.Load(), nil
}

// watchOf returns nil for an operation that goes to no one server.
func (k *Keeper) watchOf(op *call.Operation) *watch {
	name := op.Resource
	if op.Name != mcp.CallTool && len(op.Tasks) == 0 {
		name = promptOf(op)
	}
	if place := k.route.ServerOf(name); place >= 0 {
		return k.watches[place]
	}
	return nil
}

// Settled reports whether lists can be answered without a wait for the first polls of gathered servers.
func (k *Keeper) Settled() bool {
	select {
	case <-k.settled:
		return true
	default:
		return !k.route.Gathers()
	}
}

// Refresh looks again, for a caller who asks for a list. No caller can have all of a route's gathered servers asked.
func (k *Keeper) Refresh(ctx context.Context) {
	if k.polls() && !k.route.Gathers() {
		poll.Refresh(ctx, k.watches[0].pollers[:]...)
	}
}

// Hear takes note of a message on the stream of an operation.
func (k *Keeper) Hear(op *call.Operation, message []byte) {
	if w := k.watchOf(op); w != nil {
		w.hear(message)
	}
}

// A ServerState is how a gathered server stood at its latest poll.
type ServerState struct {
	Up    bool
	Tools int // that it offers, and that have a pin or need none
}

// Servers returns the state of each of the route's Upstreams.
func (k *Keeper) Servers() (states []ServerState) {
	for _, server := range k.view.Load().servers {
		var state ServerState
		if s := server[Tools]; s.offered != nil && !s.down {
			state = ServerState{true, len(s.offered)}
		}
		states = append(states, state)
	}
	return states
}

// Run polls and listens until ctx ends.
func (k *Keeper) Run(ctx context.Context) {
	if !k.polls() {
		return
	}
	k.feed.dropOthers(k)
	var loops, firstLooks sync.WaitGroup
	loops.Go(func() { k.followChanges(ctx) })
	turns := make(chan struct{}, atOnce)
	for _, w := range k.watches {
		turns <- struct{}{}
		firstLooks.Go(func() {
			if ctx.Err() == nil {
				_, _ = w.readPins() // the look reports a failure
			}
			loops.Go(func() { w.run(ctx) })
			if w.tried(ctx, silentTurn); w.answered.Load() {
				w.tried(ctx, longestTurn)
			}
			<-turns
			w.tried(ctx, lateness)
		})
	}
	firstLooks.Wait()
	close(k.settled)
	loops.Wait()
}

// publish replaces one standing with a copy, if change reports that this differs.
func (k *Keeper) publish(place int, kind Kind, change func(next *standing) bool) {
	k.publishing.Lock()
	v := k.view.Load()
	last := v.servers[place][kind]
	next := *last
	differs := change(&next)
	if differs {
		k.view.Store(v.with(place, kind, &next))
		k.announce(kind, last, &next)
	}
	k.publishing.Unlock()
	if kind == Tools {
		k.feed.supply(k, place)
	}
	if differs && k.tell != nil && kind != Templates {
		k.tell(kind.String() + "s")
	}
}
