package totals

import (
	"fmt"

	"github.com/qifeng-gateway/qifeng/internal/protocol/money"
)

// A Move is one change of a gateway's share. A journal of them lets a lost ledger be given its totals back.
type Move struct {
	Format int    `json:"format"`
	Record string `json:"record"`
	Holder string `json:"holder"`
	// A charge adds to the share as the ledger had it Before.
	Before   money.Decimal `json:"before,omitzero"`
	Charged  money.Decimal `json:"charged,omitzero"`
	Refunded money.Decimal `json:"refunded,omitzero"`
}

// A Journal takes the moves of each share in their order, without waiting. What it returns waits until that one is durable.
type Journal func(Move) (await func() error)

// A Replay works out shares from the later part of a journal. It has them by the record's name.
type Replay map[string]Day

// Add takes the next move. A Before that is too low was read from a ledger that had gone back.
func (r Replay) Add(m Move) error {
	if m.Format != format {
		return fmt.Errorf("a charge has format %d, and this version reads only %d", m.Format, format)
	}
	if _, known := r[m.Record]; !known {
		r[m.Record] = Day{format, map[string]money.Decimal{}}
	}
	share := r[m.Record].Shares[m.Holder]
	if m.Before.Exceeds(share) {
		share = m.Before
	}
	r[m.Record].Shares[m.Holder] = share.Plus(m.Charged).Minus(m.Refunded)
	return nil
}
