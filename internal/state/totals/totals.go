// Package totals keeps what each caller's amounts add up to in a day, over all the gateways of a ledger.
//
// A day's record has a share for each gateway process, which only that one changes. It writes its
// whole share and not a change, so a write can be repeated, and each mends what an earlier one left in doubt.
package totals

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/emmansun/gmsm/sm3"

	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
	"github.com/qifeng-gateway/qifeng/internal/protocol/money"
	"github.com/qifeng-gateway/qifeng/internal/retry"
	"github.com/qifeng-gateway/qifeng/internal/state/vault"
)

// Prefix starts the name of each record.
const Prefix = "total "

const (
	format = 1
	// retention outlasts the record's day on any gateway's clock.
	retention    = 48 * time.Hour
	mendInterval = time.Second
)

// ErrExceeded says that a sum does not fit in what is left of the day's total.
var ErrExceeded = errors.New("the day's total would be exceeded")

// A Day is one caller's record for one currency.
type Day struct {
	Format int                      `json:"format"`
	Shares map[string]money.Decimal `json:"shares"`
}

func (d Day) total() (sum money.Decimal) {
	for _, share := range d.Shares {
		sum = sum.Plus(share)
	}
	return sum
}

// Rows are the records.
type Rows = vault.Table[Day]

// A Book is one gateway's part in the counting. It needs Run.
type Book struct {
	rows    Rows
	zone    *time.Location
	holder  string
	journal Journal

	mu       sync.Mutex
	accounts map[string]*account // those in use or in doubt, by the record's name
}

// An account is this gateway's share of one record.
type account struct {
	turn  chan struct{} // held across calls to the store, so that a gateway does not race with itself
	users int
	// inDoubt says that the stored share may be more than truth. Both belong to whoever has the turn.
	inDoubt bool
	truth   money.Decimal
	refunds money.Decimal // under the Book's lock, and not yet taken off
}

// New returns a Book whose days begin at midnight in the zone.
func New(rows Rows, zone *time.Location, journal Journal) *Book {
	return &Book{rows: rows, zone: zone, holder: rand.Text(), journal: journal, accounts: map[string]*account{}}
}

// A Charge has been counted. The nil Charge is that of a call without amounts.
type Charge struct{ refund func() }

// Refund gives back the charge of a call that certainly had no effect. It may be called again.
func (c *Charge) Refund() {
	if c != nil {
		c.refund()
	}
}

// Charge adds a sum to the caller's total for today, durably in the store and the journal, unless that would then exceed the limit.
// After any error nothing stays charged, provided that this gateway lives to reach the store again.
func (b *Book) Charge(ctx context.Context, caller identity.Principal, currency string, sum, limit money.Decimal) (*Charge, error) {
	who, _ := json.Marshal([]any{caller, currency})
	digest := sm3.Sum(who) // keeps subjects' names out of the store
	name := Prefix + time.Now().In(b.zone).Format(time.DateOnly) + " " + hex.EncodeToString(digest[:])
	awaitJournal, err := b.settle(ctx, name, money.Decimal{}, sum, limit)
	if err != nil {
		return nil, err
	}
	charge := &Charge{sync.OnceFunc(func() {
		ctx, cancel := context.WithTimeout(context.Background(), mendInterval)
		defer cancel()
		_, _ = b.settle(ctx, name, sum, money.Decimal{}, money.Decimal{}) // or Run does
	})}
	if err := awaitJournal(); err != nil {
		charge.Refund()
		return nil, err
	}
	return charge, nil
}

// Run mends what a failing store has left in doubt, until ctx ends.
func (b *Book) Run(ctx context.Context) {
	retry.Every(ctx, mendInterval, func() {
		var unsettled []string
		b.mu.Lock()
		for name, a := range b.accounts {
			if a.users == 0 {
				unsettled = append(unsettled, name)
			}
		}
		b.mu.Unlock()
		for _, name := range unsettled {
			_, _ = b.settle(ctx, name, money.Decimal{}, money.Decimal{}, money.Decimal{}) // the store logs its own outages
		}
	})
}

// settle writes this gateway's share, less the refunds so far and plus the sum.
func (b *Book) settle(ctx context.Context, name string, refund, sum, limit money.Decimal) (awaitJournal func() error, _ error) {
	a := b.enter(name, refund)
	defer b.leave(name, a)
	if err := retry.Send(ctx, a.turn, struct{}{}); err != nil {
		return nil, err
	}
	defer func() { <-a.turn }()
	row, err := b.rows.Get(ctx, name)
	if err != nil {
		return nil, err
	}
	if refunds := b.takeRefunds(a, row.Value.Shares[b.holder]); !refunds.IsZero() {
		b.journal(Move{Format: format, Record: name, Holder: b.holder, Refunded: refunds}) // if it is lost, a total is too high, which is safe
	}
	for {
		day, err := opened(row)
		if err != nil {
			return nil, err
		}
		if day.Shares[b.holder] = a.truth.Plus(sum); !sum.IsZero() && day.total().Exceeds(limit) {
			return nil, ErrExceeded
		} else if err := ctx.Err(); err != nil {
			return nil, err
		}
		// A caller's leaving does not cut the write short, as that would leave it in doubt.
		a.inDoubt = true
		next := b.rows.Seal(name, day, time.Now().Add(retention))
		if row, err = b.rows.Swap(context.WithoutCancel(ctx), name, row, next); err != nil {
			return nil, err
		} else if row.Is(next) {
			break
		}
	}
	if a.inDoubt = false; sum.IsZero() {
		return func() error { return nil }, nil
	}
	return b.journal(Move{Format: format, Record: name, Holder: b.holder, Before: a.truth, Charged: sum}), nil
}

// takeRefunds works out the true share. It needs the account's turn.
func (b *Book) takeRefunds(a *account, stored money.Decimal) (taken money.Decimal) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !a.inDoubt {
		a.truth = stored
	}
	taken, a.refunds = a.refunds, money.Decimal{}
	a.truth, a.inDoubt = a.truth.Minus(taken), a.inDoubt || !taken.IsZero()
	return taken
}

func (b *Book) enter(name string, refund money.Decimal) *account {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.accounts[name] == nil {
		b.accounts[name] = &account{turn: make(chan struct{}, 1)}
	}
	a := b.accounts[name]
	a.users, a.refunds = a.users+1, a.refunds.Plus(refund)
	return a
}

func (b *Book) leave(name string, a *account) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if a.users--; a.users == 0 && !a.inDoubt && a.refunds.IsZero() {
		delete(b.accounts, name)
	}
}

// opened returns a copy of the row's Day, which may be changed.
func opened(row vault.Row[Day]) (Day, error) {
	if row.Exists() && row.Value.Format != format {
		return Day{}, fmt.Errorf("a daily total has format %d, and this version reads only %d", row.Value.Format, format)
	}
	day := Day{format, map[string]money.Decimal{}}
	maps.Copy(day.Shares, row.Value.Shares)
	return day, nil
}

// Merge adds an exported or replayed record to the one that stands, and reports whether
// that lacked anything. Of two shares of one gateway, the larger holds.
func Merge(ctx context.Context, rows Rows, name string, other Day) (lacked bool, err error) {
	_, err = rows.Update(ctx, name, func(row vault.Row[Day]) (vault.Row[Day], error) {
		day, err := opened(row)
		if err != nil {
			return row, err
		}
		for holder, share := range other.Shares {
			if share.Exceeds(day.Shares[holder]) {
				day.Shares[holder] = share
			}
		}
		if lacked = day.total().Exceeds(row.Value.total()); !lacked {
			return row, nil
		}
		return rows.Seal(name, day, time.Now().Add(retention)), nil
	})
	return lacked && err == nil, err
}
