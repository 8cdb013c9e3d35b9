// Package fleet lets the gateways of one ledger find each other.
//
// They share one record, in which each counts its beats. One whose count stands still for a
// lease is struck off. That takes each gateway's own clock alone, so clocks need not agree.
package fleet

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/retry"
	"github.com/qifeng-gateway/qifeng/internal/state/vault"
)

// RecordName is that of the roll.
const RecordName = "gateways"

const (
	format    = 1
	retention = time.Hour
)

// A Roll lists the gateways in the order in which they took up their configs.
type Roll struct {
	Format   int     `json:"format"`
	Gateways []entry `json:"gateways"`
}

type entry struct {
	ID    string `json:"id"`
	Beats uint64 `json:"beats"`
	Terms string `json:"terms"`
}

type sighting struct {
	beats uint64
	at    time.Time
}

// Options configure a Member.
type Options struct {
	Rows  vault.Table[Roll]
	Lease time.Duration
	// Terms are the settings that all must have alike.
	Terms string
	// OnCount is told each new number of gateways. OnLead is called when this one comes to lead, and when
	// another goes while it does. Neither may block.
	OnCount func(gateways int)
	OnLead  func()
	Log     *slog.Logger
}

// A Member is one gateway on the roll. The nil Member is a gateway with a store of its own.
type Member struct {
	Options
	own   entry
	seen  map[string]sighting
	led   bool // at the last beat
	odd   bool // some gateway has other Terms
	fresh chan struct{}
	count atomic.Int64
}

// New returns a Member, which needs Run.
func New(options Options) *Member {
	return &Member{Options: options, own: entry{ID: rand.Text(), Terms: options.Terms}, fresh: make(chan struct{}, 1)}
}

// Count returns how many gateways there are, with this one.
func (m *Member) Count() int {
	if m == nil {
		return 1
	}
	return max(1, int(m.count.Load()))
}

// Leads reports whether this gateway has the newest config, and so does the work that one is enough for.
// It asks the store, as another may have taken the lead since the last beat.
func (m *Member) Leads() bool {
	if m == nil {
		return true
	}
	row, err := m.Rows.Get(context.Background(), RecordName)
	return err == nil && m.isLast(row.Value.Gateways)
}

func (m *Member) isLast(roll []entry) bool { return len(roll) > 0 && m.isSelf(roll[len(roll)-1]) }

// Reloaded says that this gateway has taken up a new config.
func (m *Member) Reloaded() {
	if m != nil {
		retry.Nudge(m.fresh)
	}
}

// Run beats until ctx ends, and then leaves the roll.
func (m *Member) Run(ctx context.Context) {
	if m == nil {
		return
	}
	ticker := time.NewTicker(m.Lease / 3)
	defer ticker.Stop()
	for newest, failing := true, false; ; {
		err := m.beat(ctx, newest)
		if err != nil && !failing && ctx.Err() == nil {
			m.Log.Warn("this gateway cannot tell the others that it runs", "error", err)
		}
		failing, newest = err != nil, newest && err != nil
		select {
		case <-ticker.C:
		case <-m.fresh:
			newest = true
		case <-ctx.Done():
			_, _ = m.change(context.WithoutCancel(ctx), m.withoutSelf) // failing that, its lease ends
			return
		}
	}
}

func (m *Member) isSelf(e entry) bool { return e.ID == m.own.ID }

func (m *Member) withoutSelf(roll []entry) []entry { return slices.DeleteFunc(roll, m.isSelf) }

func (m *Member) beat(ctx context.Context, newest bool) error {
	m.own.Beats++
	roll, err := m.change(ctx, func(roll []entry) []entry {
		roll = slices.DeleteFunc(roll, m.isSilent)
		if newest {
			return append(m.withoutSelf(roll), m.own)
		} else if i := slices.IndexFunc(roll, m.isSelf); i >= 0 {
			roll[i] = m.own
			return roll
		}
		return slices.Insert(roll, 0, m.own) // it was struck off, and may have missed a reload
	})
	if err != nil {
		m.led = false // so that what it could not do meanwhile is made up for
		return err
	}
	m.learn(roll)
	return nil
}

func (m *Member) isSilent(e entry) bool {
	last, seen := m.seen[e.ID]
	return seen && !m.isSelf(e) && last.beats == e.Beats && time.Since(last.at) >= m.Lease
}

func (m *Member) learn(roll []entry) {
	seen := map[string]sighting{}
	for _, e := range roll {
		if seen[e.ID] = m.seen[e.ID]; seen[e.ID].beats != e.Beats {
			seen[e.ID] = sighting{e.Beats, time.Now()}
		}
	}
	m.seen = seen

	before := int(m.count.Swap(int64(len(roll))))
	if before != len(roll) {
		m.Log.Info("gateways on this ledger", "count", len(roll))
		m.OnCount(len(roll))
	}
	if m.isLast(roll) && (!m.led || len(roll) < before) {
		m.OnLead()
	}
	m.led = m.isLast(roll)
	other := slices.IndexFunc(roll, func(e entry) bool { return e.Terms != m.Terms })
	if other >= 0 && !m.odd {
		m.Log.Error("ALERT: gateways on one ledger differ in settings that they must share", "alert", true, "here", m.Terms, "there", roll[other].Terms)
	}
	m.odd = other >= 0
}

func (m *Member) change(ctx context.Context, edit func([]entry) []entry) ([]entry, error) {
	row, err := m.Rows.Update(ctx, RecordName, func(row vault.Row[Roll]) (next vault.Row[Roll], _ error) {
		if row.Exists() && row.Value.Format != format {
			return row, fmt.Errorf("the roll of gateways has format %d, and this version reads only %d", row.Value.Format, format)
		} else if roll := edit(row.Value.Gateways); len(roll) > 0 {
			next = m.Rows.Seal(RecordName, Roll{format, roll}, time.Now().Add(retention))
		}
		return next, nil
	})
	return row.Value.Gateways, err
}
