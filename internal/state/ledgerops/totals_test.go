package ledgerops

import (
	"bytes"
	"errors"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/protocol/money"
	"github.com/qifeng-gateway/qifeng/internal/state/totals"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

func TestImportAddsToTheDaysTotals(t *testing.T) {
	charge := func(b *bed, text string) error {
		sum, _ := money.Parse(text)
		limit, _ := money.Parse("10")
		_, err := totals.New(totals.Rows{Records: b.store, Vault: keys}, time.UTC, unkept).Charge(t.Context(), frozenCaller.Principal, "CNY", sum, limit)
		return err
	}
	from, to := pebbleBed(t), pebbleBed(t)
	succeed(t, errors.Join(charge(from, "4"), charge(to, "3")))
	var file bytes.Buffer
	testkit.Must(from.Export(t.Context(), &file, false))
	for range 2 {
		testkit.Must(to.Import(t.Context(), testkit.Must(Validate(t.Context(), bytes.NewReader(file.Bytes()), keys))))
	}
	to.same("more than is left", charge(to, "3.01"), totals.ErrExceeded)
	succeed(t, charge(to, "3"))
}

func unkept(totals.Move) func() error { return func() error { return nil } }
