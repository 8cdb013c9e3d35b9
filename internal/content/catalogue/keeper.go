package catalogue

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/content/poll"
	"github.com/qifeng-gateway/qifeng/internal/files/textfile"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
	"github.com/qifeng-gateway/qifeng/internal/state/vault"
	"github.com/qifeng-gateway/qifeng/internal/transport/upstream"
)

// Settings are one MCP route's catalogue.
type Settings struct {
	Classes *Classes
	// Closed refuses what is not listed. PinFile may be empty only without it.
	Closed  bool
	PinFile string
	Poll    time.Duration
}

// A Keeper compares a server's definitions with their pins, again and again.
// Each kind has its own poller, so that trouble with one list keeps no other from use.
type Keeper struct {
	Settings
	client  *upstream.Client
	changes vault.Table[Changes]
	log     *slog.Logger
	pollers [kinds]*poll.Poller
	feed    *Feed // or nil

	view       atomic.Pointer[View]
	publishing sync.Mutex

	reading sync.Mutex // guards the next three
	pins    PinSet
	version string
	read    os.FileInfo
}

// NewKeeper returns a Keeper, which must be Run. The client must not be in use yet.
func NewKeeper(settings Settings, client *upstream.Client, changes vault.Table[Changes], log *slog.Logger) *Keeper {
	k := &Keeper{Settings: settings, client: client, changes: changes, log: log.With("route", client.Route.Path)}
	for kind := range kinds {
		k.pollers[kind] = poll.New(k.Poll)
	}
	k.view.Store(&View{Settings: &k.Settings, Version: PinSet{}.version(k.Classes)})
	client.OnFailure(k.failed)
	return k
}

// Succeed keeps the compiled schemas of the route's earlier Keeper, and the changes that it has seen.
// The server is still compared again. It must precede Run.
func (k *Keeper) Succeed(earlier *Keeper) {
	if earlier == nil || earlier.PinFile != k.PinFile {
		return
	}
	earlier.reading.Lock()
	defer earlier.reading.Unlock()
	k.pins = earlier.pins
	for kind, found := range earlier.view.Load().of {
		k.view.Load().of[kind].changes = found.changes
	}
}

// Current returns a comparison that can be believed about these kinds. It waits for one if there is cause.
func (k *Keeper) Current(ctx context.Context, about ...Kind) (*View, error) {
	if !k.polls() {
		return k.view.Load(), nil
	} else if k.PinFile == "" {
		about = nil
	}
	if err := k.pollers[Tools].Tried(ctx); err != nil { // which gives the version
		return nil, err
	}
	for _, kind := range about {
		if err := k.pollers[kind].Await(ctx); err != nil {
			return nil, fmt.Errorf("the upstream's %ss could not be compared with their pins: %w", kind, err)
		}
	}
	return k.view.Load(), nil
}

func (k *Keeper) polls() bool { return k.PinFile != "" || k.feed != nil }

// Refresh looks again, for a caller who asks for a list.
func (k *Keeper) Refresh(ctx context.Context) {
	if k.polls() {
		poll.Refresh(ctx, k.pollers[:]...)
	}
}

// Hear takes note of a message of the server's, on whichever stream.
func (k *Keeper) Hear(message []byte) {
	for _, method := range mcp.OutdatedBy(message) {
		if kind, pinned := KindListedBy(method); pinned {
			k.pollers[kind].Suspect()
		}
	}
}

// failed allows for a server that comes back as another version.
func (k *Keeper) failed(gone bool) {
	for _, poller := range k.pollers {
		poller.Failed(gone)
	}
}

// Run polls and listens until ctx ends.
func (k *Keeper) Run(ctx context.Context) {
	if !k.polls() {
		return
	}
	var loops sync.WaitGroup
	for kind := range kinds {
		loops.Go(func() {
			k.pollers[kind].Run(ctx, func(ctx context.Context) error { return k.look(ctx, kind) }, func(err error) {
				k.log.Error("the "+kind.String()+"s cannot be compared with their pins", "error", err)
			})
		})
	}
	loops.Go(func() { k.listen(ctx) })
	loops.Go(func() { k.followChanges(ctx) })
	loops.Wait()
}

func (k *Keeper) look(ctx context.Context, kind Kind) error {
	set, version, err := k.readPins()
	if err != nil {
		return err
	}
	pins, offered, broken := set[kind], make(map[string]bool, len(set[kind])), Changes{}
	unpinned := map[string][]byte{}
	if k.watches(kind, pins) {
		err = EachOffered(ctx, k.client, kind, func(name string, definition []byte) {
			pin := pins[name]
			if pin != nil && !pin.Matches(definition) {
				broken[name] = pin.PinnedAt
			}
			if pin != nil || kind != Tools {
				offered[name] = true
			} else if k.PinFile == "" {
				offered[name], unpinned[name] = true, definition
			}
		})
	}
	k.publish(kind, func(next *View) {
		s := &next.of[kind]
		if s.changes = s.changes.with(broken); err == nil { // bad news counts even from half a list
			k.warnOfUnpinned(kind, pins, offered, s.offered)
			next.Version, s.pins, s.offered = version, pins, offered
			if kind == Tools {
				next.unpinned = unpinned
			}
		}
	})
	return errors.Join(err, k.shareChanges(ctx, kind))
}

// watches reports whether a kind's list bears on any call.
func (k *Keeper) watches(kind Kind, pins Pins) bool {
	return kind == Tools || k.servesOthers(k.client.Route) && (k.Closed || len(pins) > 0)
}

// warnOfUnpinned tells of prompts and templates, which no list of the bank's names.
func (k *Keeper) warnOfUnpinned(kind Kind, pins Pins, offered, before map[string]bool) {
	for name := range offered {
		if k.Closed && pins[name] == nil && !before[name] {
			k.log.Warn(`it has no pin, and is refused; see "qifeng tools diff"`, kind.String(), name)
		}
	}
}

// publish replaces the view with a copy in which one kind is changed.
func (k *Keeper) publish(kind Kind, change func(next *View)) {
	k.publishing.Lock()
	defer k.publishing.Unlock()
	last := k.view.Load()
	next := *last
	if change(&next); kind == Templates {
		next.putUpFences()
	}
	k.view.Store(&next)
	k.announce(kind, &last.of[kind], &next.of[kind])
	if kind == Tools && k.feed != nil {
		k.feed.supply(k)
	}
}

func (k *Keeper) readPins() (_ PinSet, version string, _ error) {
	if k.PinFile == "" {
		return PinSet{}, k.view.Load().Version, nil
	}
	k.reading.Lock()
	defer k.reading.Unlock()
	now, err := os.Stat(k.PinFile)
	if err == nil && textfile.Unchanged(now, k.read) {
		return k.pins, k.version, nil
	}
	pins, err := ReadPins(k.PinFile)
	if err != nil {
		return pins, "", err
	}
	if version := pins.version(k.Classes); version != k.version {
		k.log.Info("the catalogue is loaded", "version", version, "listed", len(k.Classes.byTool), "pinned", pins.count())
		k.version = version
	}
	pins.reuse(k.pins)
	k.pins, k.read = pins, now
	return k.pins, k.version, nil
}
