package ledger_test

import (
	"crypto/rand"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/ledger"
)

var recordRules = rules{
	"a swap needs the value that stands": swapCompares,
	"concurrent swaps lose no update":    swapsAreAtomic,
	"a record expires":                   timed(recordsExpire),
	"odd names keep their records apart": oddRecordNames,
}

func record(value string) ledger.Record {
	return ledger.Record{Value: []byte(value), Expires: later(time.Hour)}
}

func expectSwap(t *testing.T, s ledger.Records, name, old string, next ledger.Record, want string) {
	t.Helper()
	if got, err := s.Swap(t.Context(), name, []byte(old), next); err != nil || string(got) != want || want == "" && got != nil {
		t.Fatalf("got %q and %v, want %q", got, err, want)
	}
}

func expectRecord(t *testing.T, s ledger.Records, name string, want ledger.Record) {
	t.Helper()
	got, err := s.Record(t.Context(), name)
	if err != nil || string(got.Value) != string(want.Value) || (got.Value == nil) != (want.Value == nil) || !got.Expires.Equal(want.Expires) {
		t.Fatalf("got %+v and %v, want %+v", got, err, want)
	}
}

func swapCompares(t *testing.T, b backend) {
	s, none := b.mustOpen(t, true), ledger.Record{}
	second := ledger.Record{Value: []byte("\x00\xff\r\n"), Expires: later(time.Minute)}
	expectSwap(t, s, "a", "0", record("1"), "")
	expectRecord(t, s, "a", none)
	expectSwap(t, s, "a", "", record("1"), "1")
	expectSwap(t, s, "a", "1", second, string(second.Value))
	expectSwap(t, s, "a", "", record("3"), string(second.Value))
	expectSwap(t, s, "a", "1", none, string(second.Value))
	is(t, s.Close(), nil)

	s = b.mustOpen(t, false)
	expectRecord(t, s, "a", second)
	expectSwap(t, s, "a", string(second.Value), none, "")
	expectRecord(t, s, "a", none)
	listed(t)(s.RecordNames(t.Context(), ""))
}

func swapsAreAtomic(t *testing.T, b backend) {
	s := b.mustOpen(t, true)
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			var standing []byte
			for added := 0; added < 5; {
				next := fmt.Sprintf("%s%s,", standing, rand.Text())
				if standing = testkit.Must(s.Swap(t.Context(), "list", standing, record(next))); string(standing) == next {
					added++
				}
			}
		})
	}
	callers.Wait()
	if n := strings.Count(string(testkit.Must(s.Record(t.Context(), "list")).Value), ","); n != 40 {
		t.Errorf("%d of 40 updates stand", n)
	}
}

func recordsExpire(t *testing.T, b backend) {
	s := b.mustOpen(t, true)
	for _, name := range []string{"read", "swapped"} {
		expectSwap(t, s, name, "", ledger.Record{Value: []byte("1"), Expires: later(moment)}, "1")
	}
	time.Sleep(2 * moment)
	expectRecord(t, s, "read", ledger.Record{})
	expectSwap(t, s, "swapped", "1", record("2"), "")
	expectSwap(t, s, "swapped", "", record("2"), "2")
}

func oddRecordNames(t *testing.T, b backend) {
	s := b.mustOpen(t, true)
	acquire(t, s, "a log")
	for _, name := range oddNames {
		expectSwap(t, s, name, "", record(name), name)
	}
	listed(t, oddNames...)(s.RecordNames(t.Context(), ""))
	listed(t, "/a2a/ t", "/a2a/ t 1", "/a2a/ t1")(s.RecordNames(t.Context(), "/a2a/ t"))
	for _, prefix := range []string{"*", "?", "[a-z]", `\`, "~"} {
		listed(t, prefix)(s.RecordNames(t.Context(), prefix))
	}
}
