package revocation

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/qifeng-gateway/qifeng/internal/state/vault"
)

const (
	// PollInterval is how often a Mirror should be refreshed.
	PollInterval = 200 * time.Millisecond
	// maxAge is how old a list may be and still be used. With the time that it takes
	// to act on it, that keeps a revocation's delay under a second.
	maxAge = 800 * time.Millisecond
)

// A Mirror is one gateway's copy of the list.
type Mirror struct {
	Table Table

	view   atomic.Pointer[view]
	flight singleflight.Group
}

type view struct {
	list  List
	row   vault.Row[[]Entry]
	lost  []Entry // what the row lacks
	asked time.Time
	// version changes with the list.
	version int
}

// Current returns a list that is known to be recent, asking the store if need be.
func (m *Mirror) Current() (List, error) {
	if v := m.view.Load(); v != nil && time.Since(v.asked) < maxAge {
		return v.list, nil
	}
	list, _, err := m.Refresh()
	return list, err
}

// Last returns the list at hand, however old, and does not wait.
func (m *Mirror) Last() List {
	if v := m.view.Load(); v != nil {
		return v.list
	}
	return nil
}

// Refresh asks the store. It fails only once the list at hand is too old to use.
// It returns that list even so, as what was revoked may be taken to be so still.
func (m *Mirror) Refresh() (_ List, version int, _ error) {
	_, err, _ := m.flight.Do("", func() (any, error) { return nil, m.read() })
	v := cmp.Or(m.view.Load(), new(view))
	if err != nil && time.Since(v.asked) >= maxAge {
		return v.list, v.version, fmt.Errorf("the revocations cannot be confirmed: %w", err)
	}
	return v.list, v.version, nil
}

func (m *Mirror) read() error {
	ctx, cancel := context.WithTimeout(context.Background(), maxAge-PollInterval)
	defer cancel()
	var next view
	if v := m.view.Load(); v != nil {
		next = *v
	}
	next.asked = time.Now()
	row, err := m.Table.GetUnless(ctx, RecordName, next.row)
	if err != nil {
		return err
	}
	if !row.Is(next.row) {
		known := next.list
		next.list, next.row, next.lost, next.version = listOf(row.Value), row, nil, next.version+1
		for _, e := range known {
			if !e.obsolete() && next.list.add(e) {
				next.lost = append(next.lost, e)
			}
		}
	}
	if next.lost != nil {
		_ = m.Table.Merge(ctx, next.lost) // tried again until the row changes
	}
	m.view.Store(&next)
	return nil
}
