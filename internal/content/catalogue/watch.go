package catalogue

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/content/poll"
	"github.com/qifeng-gateway/qifeng/internal/files/textfile"
	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
	"github.com/qifeng-gateway/qifeng/internal/transport/upstream"
)

// A watch is a Keeper's on one server.
// Each kind has its own poller, so that trouble with one list keeps no other from use.
type watch struct {
	keeper   *Keeper
	place    int
	client   *upstream.Client
	log      *slog.Logger
	pollers  [kinds]*poll.Poller
	lists    [kinds]atomic.Pointer[lastList]
	answered atomic.Bool // with a page of tools

	reading sync.Mutex // guards the next three
	pins    *PinSet
	version string
	read    os.FileInfo
}

// A lastList spares the next poll the reading of pages that are the same.
type lastList struct {
	pins  *PinSet // with which they were compared
	pages []*page
	// A list that was too long is not fetched again before an interval has passed.
	tooLong error
	ended   time.Time
}

func (k *Keeper) newWatch(place int, client *upstream.Client) *watch {
	w, interval := &watch{keeper: k, place: place, client: client, log: k.log, pins: new(PinSet)}, k.Poll
	if k.route.Gathers() { // whose polls drift apart
		w.log, interval = k.log.With("server", client.Route.Server.Name), interval-rand.N(interval/4+1)
	}
	for kind := range kinds {
		w.pollers[kind] = poll.New(interval)
	}
	client.OnFailure(w.failed)
	return w
}

func (w *watch) succeed(earlier *watch) {
	earlier.reading.Lock()
	defer earlier.reading.Unlock()
	if w.pins, w.read = earlier.pins, earlier.read; w.keeper.Closed == earlier.keeper.Closed {
		for kind := range kinds {
			w.lists[kind].Store(earlier.lists[kind].Load())
		}
	}
}

func (w *watch) run(ctx context.Context) {
	var loops sync.WaitGroup
	for kind := range kinds {
		loops.Go(func() {
			w.pollers[kind].Run(ctx, func(ctx context.Context) error { return w.look(ctx, kind) }, func(err error) {
				w.log.Error("the "+kind.String()+"s cannot be compared with their pins", "error", err)
			})
		})
	}
	w.listen(ctx)
	loops.Wait()
}

// tried waits a while for the first looks.
func (w *watch) tried(ctx context.Context, patience time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for _, poller := range w.pollers {
		_ = poller.Tried(ctx)
	}
}

func (w *watch) await(ctx context.Context, about ...Kind) error {
	err := w.pollers[Tools].Tried(ctx) // which gives the version
	if err != nil || w.keeper.PinFile == "" && !w.keeper.route.Gathers() {
		return err
	}
	for _, kind := range about {
		if err := w.pollers[kind].Await(ctx); err != nil {
			return fmt.Errorf("the upstream's %ss could not be compared with their pins: %w", kind, err)
		}
	}
	return nil
}

// hear takes note of a message of the server's, on whichever stream.
func (w *watch) hear(message []byte) {
	for _, method := range mcp.OutdatedBy(message) {
		if kind, pinned := KindListedBy(method); pinned {
			w.pollers[kind].Suspect()
		}
	}
}

// failed allows for a server that comes back as another version.
func (w *watch) failed(gone bool) {
	for _, poller := range w.pollers {
		poller.Failed(gone)
	}
}

func (w *watch) look(ctx context.Context, kind Kind) error {
	k := w.keeper
	if kind == Templates && k.route.Gathers() {
		return nil
	}
	set, err := w.readPins()
	var pages []*page
	if err == nil && w.watches(kind, set.pins[kind]) {
		pages, err = w.list(ctx, kind, set.pins)
	}
	offered, broken := w.sum(kind, set.pins[kind], pages)
	k.note(kind, broken) // bad news counts even from half a list
	k.publish(w.place, kind, func(s *standing) bool {
		hides := err != nil && ctx.Err() == nil && k.route.Gathers()
		if err != nil && !hides {
			return false
		} else if hides {
			offered = nil
		}
		if s.down == hides && s.version == set.version && sameTexts(s.offered, offered) && maps.Equal(s.pins, set.pins[kind]) {
			return false
		}
		w.warnOfUnpinned(kind, set.pins[kind], offered, s)
		if s.version, s.pins, s.offered, s.down, s.order = set.version, set.pins[kind], offered, hides, nil; k.route.Gathers() && (kind != Tools || !k.Closed) {
			s.order = slices.Sorted(maps.Keys(offered))
		}
		return true
	})
	return errors.Join(err, k.shareChanges(ctx, kind))
}

func sameTexts(a, b map[string]*text) bool {
	return (a == nil) == (b == nil) && maps.EqualFunc(a, b, func(a, b *text) bool { return a == b || a != nil && b != nil && a.print == b.print })
}

// watches reports whether a kind's list bears on any call, or is one that callers get from here.
func (w *watch) watches(kind Kind, pins Pins) bool {
	k := w.keeper
	return kind == Tools || k.servesOthers(k.route) && (k.Closed || len(pins) > 0 || k.route.Gathers())
}

// list returns the pages that came, even with an error.
func (w *watch) list(ctx context.Context, kind Kind, pins *PinSet) ([]*page, error) {
	l := lister{client: w.client, kind: kind, known: map[fingerprint]*page{}}
	l.judge = func(definitions [][]byte) []offer { return w.judge(kind, pins[kind], definitions) }
	last := w.lists[kind].Load()
	if last != nil && last.tooLong != nil && time.Since(last.ended) < w.keeper.Poll {
		return nil, last.tooLong
	} else if last != nil && last.pins == pins {
		for _, p := range last.pages {
			l.known[p.print] = p
		}
	}
	pages, err := l.list(ctx)
	if err == nil {
		w.lists[kind].Store(&lastList{pins: pins, pages: pages})
	} else if errors.Is(err, errTooLong) {
		w.lists[kind].Store(&lastList{tooLong: err, ended: time.Now()})
	}
	return pages, err
}

// judge compares a page's definitions with their pins, and keeps those that are served without one.
func (w *watch) judge(kind Kind, pins Pins, definitions [][]byte) []offer {
	k, texts, offers := w.keeper, new(packer), make([]offer, len(definitions))
	defer texts.flush()
	if kind == Tools {
		w.answered.Store(true)
	}
	keepsUnpinned := !k.Closed && (k.PinFile == "" || k.route.Gathers())
	for i, definition := range definitions {
		o := &offers[i]
		o.name = w.client.Route.Server.Prefix + kind.nameIn(definition)
		if pin := pins[o.name]; pin != nil {
			o.name, o.text, o.differs = pin.Name, &pin.text, !pin.Matches(definition)
		} else if name, err := jsonscan.PickText(definition, kind.list().Key); keepsUnpinned && err == nil && name != "" { // a second name could be another server's
			o.text = new(texts.add(definition))
		}
	}
	return offers
}

func (w *watch) sum(kind Kind, pins Pins, pages []*page) (offered map[string]*text, broken Changes) {
	offered, broken = make(map[string]*text, len(pins)), Changes{}
	for _, p := range pages {
		for _, o := range p.offers {
			if o.differs {
				broken[o.name] = pins[o.name].PinnedAt
			}
			if o.text != nil || kind != Tools {
				offered[o.name] = o.text
			}
		}
	}
	return offered, broken
}

// warnOfUnpinned tells of prompts and templates, which no list of the bank's names.
func (w *watch) warnOfUnpinned(kind Kind, pins Pins, offered map[string]*text, before *standing) {
	for name := range offered {
		if w.keeper.Closed && pins[name] == nil && !before.offers(name) {
			w.log.Warn(`it has no pin, and is refused; see "qifeng tools diff"`, kind.String(), name)
		}
	}
}

// A pinReading is the latest good one of a server's file.
type pinReading struct {
	pins    *PinSet
	version string
}

func (w *watch) readPins() (pinReading, error) {
	w.reading.Lock()
	defer w.reading.Unlock()
	k, version := w.keeper, w.version
	var err error
	if path := k.PinFileOf(w.client.Route); path != "" {
		if now, _ := os.Stat(path); version == "" && w.read == nil || !textfile.Unchanged(now, w.read) {
			var pins PinSet
			if pins, err = ReadPinsUnder(w.client.Route.Server.Prefix, path); err == nil {
				w.pins, w.read, version = &pins, now, ""
			}
		}
	}
	if version == "" && err == nil {
		if version = w.pins.version(k.Classes); version != w.version && k.PinFile != "" {
			w.log.Info("the catalogue is loaded", "version", version, "listed", len(k.Classes.byTool), "pinned", w.pins.count())
		}
		w.version = version
	}
	return pinReading{w.pins, w.version}, err
}
