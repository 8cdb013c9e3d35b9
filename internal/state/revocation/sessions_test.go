package revocation_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
	"github.com/qifeng-gateway/qifeng/internal/state/revocation"
	"github.com/qifeng-gateway/qifeng/internal/state/vault"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/ledger/pebblestore"
)

func TestMoreSessionsThanTheListHoldsAreEndedByTheirApp(t *testing.T) {
	store := testkit.Must(pebblestore.Open(t.TempDir(), pebblestore.Options{FirstStart: true}))
	defer func() { _ = store.Close() }()
	table, at, sessions := revocation.NewTable(store, vault.New(vault.Key{1})), time.Now(), map[string]identity.Principal{}
	for i := range revocation.MaxEntries {
		sessions[fmt.Sprint(i)] = identity.Principal{App: "a", Subject: fmt.Sprint(i)}
	}
	if err := table.EndSessions(t.Context(), sessions, at, at.Add(time.Hour), "x"); err != nil {
		t.Fatal(err)
	}
	list := testkit.Must(table.Read(t.Context()))
	for _, c := range []struct {
		app    string
		opened time.Time
		held   bool
	}{{"a", time.Time{}, true}, {"a", at.Add(-time.Second), true}, {"a", at.Add(time.Second), false}, {"b", time.Time{}, false}} {
		if _, held := list.Holds(&revocation.Claim{Caller: identity.Principal{App: c.app, Subject: "7"}, ID: "7", Opened: c.opened}); held != c.held || len(list) != 1 {
			t.Errorf("%+v, with %d entries", c, len(list))
		}
	}
}
