package catalogue

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/retry"
	"github.com/qifeng-gateway/qifeng/internal/upstream"
	"github.com/qifeng-gateway/qifeng/internal/vault"
)

// stalePolls is for how many intervals the last comparison is believed.
const stalePolls = 3

// Settings are one MCP route's catalogue.
type Settings struct {
	Classes *Classes
	// Closed refuses what is not listed. PinFile may be empty only without it.
	Closed  bool
	PinFile string
	Poll    time.Duration
}

// Changes has, for each tool that was seen to change, the time of the pin that it broke.
// It is stored, so that neither a restart nor changing back brings the tool into use again.
type Changes map[string]time.Time

// A Keeper compares a server's tools with their pins, again and again.
type Keeper struct {
	Settings
	client  *upstream.Client
	changes vault.Table[Changes]
	log     *slog.Logger

	view  atomic.Pointer[View]
	tried chan struct{} // closed after the first comparison

	// These belong to Run.
	pins    Pins
	version string
	read    os.FileInfo
	seen    Changes
}

// NewKeeper returns a Keeper, which must be Run.
func NewKeeper(settings Settings, client *upstream.Client, changes vault.Table[Changes], log *slog.Logger) *Keeper {
	return &Keeper{
		Settings: settings, client: client, changes: changes, log: log.With("route", client.Route.Path),
		tried: make(chan struct{}), seen: Changes{},
	}
}

// Current returns a recent comparison. It waits only for the first.
func (k *Keeper) Current(ctx context.Context) (*View, error) {
	select {
	case <-k.tried:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if v := k.view.Load(); v != nil && (k.PinFile == "" || time.Since(v.at) < stalePolls*k.Poll) {
		return v, nil
	}
	return nil, errors.New("the upstream's tools have not been compared with their pins lately")
}

// Changed returns, in order, the tools that are refused for differing from their pins.
func (k *Keeper) Changed() []string {
	v := k.view.Load()
	if v == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(v.changes)), func(name string) bool { return !v.changed(name) })
}

// Run polls until ctx ends. After a failure it tries again sooner.
func (k *Keeper) Run(ctx context.Context) {
	tried := sync.OnceFunc(func() { close(k.tried) })
	defer tried()
	if k.PinFile == "" {
		k.view.Store(&View{Settings: &k.Settings, Version: Pins{}.version(k.Classes)})
		return
	}
	retry.Every(ctx, k.Poll, func() {
		for backoff := (retry.Backoff{First: 100 * time.Millisecond, Last: min(k.Poll, 5*time.Second)}); ; {
			err := k.poll(ctx)
			if tried(); err == nil || ctx.Err() != nil {
				return
			}
			k.log.Error("the tools cannot be compared with their pins", "error", err)
			backoff.Wait(ctx)
		}
	})
}

func (k *Keeper) poll(ctx context.Context) error {
	if err := k.readPins(); err != nil {
		return err
	}
	offered := make(map[string]bool, len(k.pins))
	listErr := EachOffered(ctx, k.client, func(name string, definition []byte) {
		if pin := k.pins[name]; pin != nil && pin.Matches(definition) {
			offered[name] = true
		} else if pin != nil {
			k.seen[name] = pin.PinnedAt
		}
	})
	err := errors.Join(listErr, k.shareChanges(ctx))

	next := View{Settings: &k.Settings, Version: k.version, pins: k.pins, offered: offered, at: time.Now()}
	last := k.view.Load()
	if err != nil && last == nil {
		return err
	} else if err != nil { // bad news counts even from half a poll
		next = *last
	}
	next.changes = maps.Clone(k.seen)
	k.announce(last, &next)
	k.view.Store(&next)
	return err
}

func (k *Keeper) readPins() error {
	now, err := os.Stat(k.PinFile)
	if err == nil && k.read != nil && os.SameFile(now, k.read) && now.ModTime().Equal(k.read.ModTime()) && now.Size() == k.read.Size() {
		return nil
	}
	pins, err := ReadPins(k.PinFile)
	if err != nil {
		return err
	}
	if version := pins.version(k.Classes); version != k.version {
		k.log.Info("the catalogue is loaded", "version", version, "listed", len(k.Classes.byTool), "pinned", len(pins))
		k.version = version
	}
	k.pins, k.read = pins, now
	return nil
}

// shareChanges merges what this gateway has seen with what the store has.
func (k *Keeper) shareChanges(ctx context.Context) error {
	const forever = 100 * 365 * 24 * time.Hour
	name := "changed-tools " + k.client.Route.Path
	row, err := k.changes.Get(ctx, name)
	for err == nil {
		for tool, pinned := range row.Value {
			if seen, known := k.seen[tool]; !known || pinned.After(seen) {
				k.seen[tool] = pinned
			}
		}
		if maps.EqualFunc(row.Value, k.seen, time.Time.Equal) {
			return nil
		}
		row, err = k.changes.Swap(ctx, name, row, k.changes.Seal(name, k.seen, time.Now().Add(forever)))
	}
	return err
}

func (k *Keeper) announce(last, next *View) {
	for name := range next.changes {
		if next.changed(name) && (last == nil || !last.changed(name)) {
			k.log.Error(`ALERT: a tool has changed, and is refused until it is pinned again; see "qifeng tools diff"`, "alert", true, "tool", name)
		}
	}
}
