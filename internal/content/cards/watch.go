package cards

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"slices"
	"sync/atomic"

	"github.com/qifeng-gateway/qifeng/internal/content/poll"
	"github.com/qifeng-gateway/qifeng/internal/files/textfile"
	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/transport/upstream"
)

// ErrChanged says that a card differs from its pin, or is gone.
var ErrChanged = errors.New("a pinned card has changed")

// A Watch compares an agent's cards with their pins, again and again.
type Watch struct {
	client  *upstream.Client
	file    string
	tenants []string
	log     *slog.Logger
	poller  *poll.Poller
	latest  atomic.Pointer[comparison]
}

type comparison struct {
	changed []string    // the cards' paths, in order
	file    os.FileInfo // of the pins
}

// NewWatch returns nil for a route without pinned cards. It must be Run, and the client must not be in use yet.
func NewWatch(client *upstream.Client, tenants []string, log *slog.Logger) *Watch {
	rules, _ := a2a.RulesOf(client.Route)
	if rules.CardFile == "" || client.Route.Class.Impact == call.Binding { // which is never called
		return nil
	}
	w := &Watch{client: client, file: rules.CardFile, tenants: tenants, log: log.With("route", client.Route.Path), poller: poll.New(rules.CardPoll)}
	w.latest.Store(new(comparison))
	client.OnFailure(w.poller.Failed)
	return w
}

// Run polls until ctx ends.
func (w *Watch) Run(ctx context.Context) {
	w.poller.Run(ctx, w.look, func(err error) { w.log.Error("the agent's cards cannot be compared with their pins", "error", err) })
}

func (w *Watch) look(ctx context.Context) error {
	file, err := os.Stat(w.file)
	if err != nil {
		return err
	}
	pins, err := ReadFor(w.client.Route, w.file)
	if err != nil {
		return err
	}
	unpinned := func(tenant string) bool { return pins[ExtendedPath(w.client.Route.Path, tenant)] == nil }
	offered, err := Fetch(ctx, w.client, slices.DeleteFunc(slices.Clone(w.tenants), unpinned))
	if err != nil {
		return err
	}
	changed := slices.DeleteFunc(slices.Sorted(maps.Keys(pins)), func(path string) bool {
		return Digest(pins[path]) == Digest(offered[path]) || offered[path] == nil && !w.isServed(path)
	})
	before := w.latest.Swap(&comparison{changed, file}).changed
	for _, path := range changed {
		if !slices.Contains(before, path) {
			w.log.Error(`ALERT: an agent's card has changed, and its messages are refused; see "qifeng card diff"`, "alert", true, "card", path)
		}
	}
	return nil
}

// isServed is false for a pin that the config has left behind.
func (w *Watch) isServed(path string) bool {
	return w.speaksTo("", path) || slices.ContainsFunc(w.tenants, func(tenant string) bool { return w.speaksTo(tenant, path) })
}

// speaksTo reports whether a card is one that a tenant is shown.
func (w *Watch) speaksTo(tenant, path string) bool {
	route := w.client.Route
	rules, _ := a2a.RulesOf(route)
	return path == publicPath(route.Path) || path == call.CardPath && route.RootCard || path == ExtendedPath(route.Path, rules.TenantOf(tenant))
}

// Check returns nil if the cards that a tenant is shown are as pinned. It waits for a look if there is cause.
func (w *Watch) Check(ctx context.Context, tenant string) error {
	if w.pinnedAnew() {
		w.poller.Suspect()
	}
	if err := w.poller.Await(ctx); err != nil {
		return err
	}
	for _, path := range w.latest.Load().changed {
		if w.speaksTo(tenant, path) {
			return fmt.Errorf("%w: %s; see qifeng card diff", ErrChanged, path)
		}
	}
	return nil
}

// pinnedAnew lets an approval take effect before the next poll.
func (w *Watch) pinnedAnew() bool {
	latest := w.latest.Load()
	if len(latest.changed) == 0 {
		return false
	}
	now, err := os.Stat(w.file)
	return err == nil && !textfile.Unchanged(now, latest.file)
}

// Saw takes note of a card that a caller fetched. The nil Watch takes none.
func (w *Watch) Saw(path string, asPinned bool) {
	if w != nil && asPinned == slices.Contains(w.Changed(), path) { // which is news
		w.poller.Failed(!asPinned)
	}
}

// Changed returns the paths of the cards that differ from their pins.
func (w *Watch) Changed() []string { return w.latest.Load().changed }
