package owners

import (
	"cmp"
	"slices"

	"github.com/qifeng-gateway/qifeng/internal/protocol/money"
)

// Bound is what the calls about a task have named, and it is decided on while it runs.
type Bound struct {
	Accounts  []string       `json:"accounts,omitempty"`
	Customers []string       `json:"customers,omitempty"`
	Amounts   []money.Amount `json:"amounts,omitempty"`
	// Currency is the latest that was named.
	Currency string `json:"currency,omitempty"`
}

// With returns both together.
func (b Bound) With(later Bound) Bound {
	amounts := slices.SortedFunc(slices.Values(slices.Concat(b.Amounts, later.Amounts)), func(x, y money.Amount) int {
		return cmp.Or(cmp.Compare(x.Currency, y.Currency), cmp.Compare(x.Value, y.Value))
	})
	return Bound{Union(b.Accounts, later.Accounts), Union(b.Customers, later.Customers), slices.Compact(amounts), cmp.Or(later.Currency, b.Currency)}
}

// Union returns a sorted list of what is in either.
func Union(some, others []string) []string {
	all := slices.Concat(some, others)
	slices.Sort(all)
	return slices.Compact(all)
}

// Weight is about the memory that what callers have named takes in an entry.
func (e Entry) Weight() int {
	const header = 16
	weight := 4 * header * len(e.Bound.Amounts)
	for _, list := range [][]string{e.Accounts, e.Bound.Accounts, e.Bound.Customers} {
		for _, id := range list {
			weight += header + len(id)
		}
	}
	return weight
}
