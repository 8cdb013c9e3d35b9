package bankkeys

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/retry"
)

// spacing keeps a run of seals by an unknown key from becoming a run of requests.
const spacing = 250 * time.Millisecond

// Settings are what a reload can change.
type Settings struct {
	Pinned []envelope.TrustedKey
	// File keeps what has been learned, unless it is empty.
	File string
	// Fetch asks for the key set. Without it, only the pins and the File count.
	Fetch func(context.Context) (*Answer, error)
	Log   *slog.Logger
}

// A Keeper holds the present Trust. It is safe for concurrent use.
type Keeper struct {
	trust atomic.Pointer[Trust]

	turn    sync.Mutex // held during a fetch, whose outcome all who waited for it share
	fetched time.Time  // when the latest began
	outcome error

	mu       sync.Mutex // held while trust is replaced
	settings Settings
	unsaved  bool
}

// Use changes nothing if it fails. What has been learned stays, as far as it stands on keys that are still pinned.
func (k *Keeper) Use(settings Settings) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	notes, err := read(settings.File)
	if err != nil {
		return err
	}
	if old := k.trust.Load(); old != nil && settings.Fetch != nil {
		notes = merge(notes, old.notes...)
	}
	k.settings = settings
	k.trust.Store(newTrust(settings.Pinned, notes))
	return nil
}

// Trust returns what counts now.
func (k *Keeper) Trust() *Trust { return k.trust.Load() }

// KeysFor is the source of a live keyring. Before it lets a seal by this key fail, it asks the bank.
func (k *Keeper) KeysFor(id envelope.KeyID) []envelope.TrustedKey {
	t, now := k.Trust(), time.Now()
	if t.Covers(id, now) || t.Refuses(id, now) {
		return t.keys
	}
	_ = k.refresh(context.Background(), func() bool { return k.Trust().Covers(id, time.Now()) }) // the seal's own failure is reported
	return k.Trust().keys
}

// Refresh follows a set that was asked for no earlier than this call.
func (k *Keeper) Refresh(ctx context.Context) error {
	return k.refresh(ctx, func() bool { return false })
}

func (k *Keeper) refresh(ctx context.Context, needless func() bool) error {
	asked := time.Now()
	k.turn.Lock()
	defer k.turn.Unlock()
	k.mu.Lock()
	fetch := k.settings.Fetch
	k.mu.Unlock()
	if fetch == nil || needless() {
		return nil
	} else if k.fetched.After(asked) {
		return k.outcome
	} else if !retry.Sleep(ctx, time.Until(k.fetched.Add(spacing))) {
		return ctx.Err()
	}
	began := time.Now()
	answer, err := fetch(ctx)
	if err == nil {
		err = k.follow(answer)
	}
	if ctx.Err() == nil { // or it says nothing of the bank
		k.fetched, k.outcome = began, err
	}
	return err
}

// follow takes up a set even if it cannot be saved: a withdrawal must not wait for a disk.
func (k *Keeper) follow(answer *Answer) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	old := k.Trust()
	next, err := old.Follow(answer, time.Now())
	if err != nil || k.settings.Fetch == nil {
		return err
	}
	notes, err := save(k.settings.File, next.notes)
	next = newTrust(next.pinned, notes)
	k.trust.Store(next)
	if changed := k.tell(old, next); err != nil && (changed || !k.unsaved) && !next.isAsPinned() {
		k.unsaved = true
		k.settings.Log.Error("ALERT: the bank's keys cannot be saved, so a restart forgets them; set key_set.file to a place that can be written", "alert", true, "error", err)
	} else if err == nil {
		k.unsaved = false
	}
	return nil
}

// tell logs each key whose standing has changed, and reports whether there is one.
func (k *Keeper) tell(old, next *Trust) (changed bool) {
	for id, s := range next.byID {
		was, periods := old.byID[id], s.periods()
		switch {
		case s.withdrawn && (was == nil || was.withdrawn):
			continue
		case s.withdrawn:
			k.settings.Log.Error("ALERT: the bank has withdrawn a key; confirm its present key with it, and put that alone in bank_keys", "alert", true, "key", id)
		case len(periods) == 0, was != nil && slices.EqualFunc(periods, was.periods(), samePeriod):
			continue
		default:
			k.settings.Log.Info("following the bank's key set", "key", id, "not_before", periods[0].NotBefore, "not_after", periods[0].NotAfter)
		}
		changed = true
	}
	return changed
}

func samePeriod(a, b envelope.Validity) bool {
	return a.NotBefore.Equal(b.NotBefore) && a.NotAfter.Equal(b.NotAfter)
}

// isAsPinned reports whether the sets have said nothing that the config does not.
func (t *Trust) isAsPinned() bool {
	return slices.EqualFunc(t.keys, t.pinned, func(a, b envelope.TrustedKey) bool {
		return a.Key.ID() == b.Key.ID() && samePeriod(a.Validity, b.Validity)
	})
}
