package audit

import (
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/files/keyfile"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

// The samples are one chain as format 1 wrote it: its segments, an export and a
// checkpoint. They are never made again.
const frozen = "testdata/format-1/"

// They hold this call twice: served with this outcome, and then refused with it.
var (
	frozenCall = Call{
		Request: "0f0f", App: "acme", Key: "k", Tenant: "华东", Subject: "alice", Actor: "agent", Channel: "portal", Address: "127.0.0.1",
		Route: "/mcp", Operation: "tools/call", Resources: []string{"account:A1"}, Level: "A2", Impact: "L1", Tool: "report",
		Definition: "9f2c", Catalogue: "c1", Policy: "p1", Decision: Allow,
	}
	frozenOutcome = Outcome{Status: 200, Code: "denied", Detail: "<why>", Rules: []string{"r1"}, Alert: true, End: Aborted, Events: 3, ChainHash: "abab"}
)

// withFrozenLog returns a bank that has a copy of the segments, and has since changed its key.
func withFrozenLog(t *testing.T) *bank {
	b := newBank(t)
	b.succeed(os.CopyFS(b.options.Dir, os.DirFS(frozen+"log")))
	b.source.Keys = envelope.NewKeyring(envelope.TrustedKey{Key: b.Key()}, envelope.TrustedKey{Key: testkit.Must(keyfile.Public(frozen + "bank.pub.pem"))})
	b.source.Checkpoints = []string{frozen + "checkpoint.jsonl"}
	return b
}

func TestFormat1StaysReadable(t *testing.T) {
	b, refused := withFrozenLog(t), frozenCall
	refused.Decision = Refuse
	want := []Record{{Seq: 2, Call: frozenCall, Outcome: frozenOutcome, Result: Received}, {Seq: 4, Call: refused, Outcome: frozenOutcome, Result: Refused}}
	for _, path := range []string{frozen + "export.jsonl", b.options.Dir} {
		var got []Record
		b.source.Paths = []string{path}
		report := testkit.Must(b.source.Search(Query{Since: time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)}, func(r *Record) error {
			got = append(got, Record{Seq: r.Seq, Call: r.Call, Outcome: r.Outcome, Result: r.Result})
			return nil
		}))
		if b.succeed(report.Err()); report.Chains[0].Sealed != 6 || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v in %+v", path, got, report.Chains[0])
		}
	}
	b.run(1)
	if chains := b.intact().Chains; len(chains) != 1 || chains[0].Sealed != 11 {
		t.Errorf("the chain was not continued: %+v", chains[0])
	}
}

func TestLaterFormatIsNotContinued(t *testing.T) {
	b := withFrozenLog(t)
	last := slices.Max(b.segments())
	b.write(last, strings.Replace(strings.Join(linesOf(last), ""), format, "qifeng-audit-v2", 1))
	if _, err := Open(b.options, b.batcher, b.log.Logger()); err == nil || !strings.Contains(err.Error(), `the format is "qifeng-audit-v2"`) {
		t.Errorf("got %v", err)
	}
}
