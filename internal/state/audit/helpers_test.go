package audit

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/emmansun/gmsm/sm2"
	"go.uber.org/goleak"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A bank has an audit folder, and a software key that can play a device that is down.
type bank struct {
	hsmpool.Signer
	t       testing.TB
	down    atomic.Bool
	batcher *hsmpool.Batcher
	options Options
	source  Source
	log     testkit.Log
}

func newBank(t testing.TB) *bank {
	b := &bank{t: t, Signer: testkit.Must(hsmpool.Software(testkit.Must(sm2.GenerateKey(rand.Reader))))}
	b.batcher = testkit.Must(hsmpool.NewBatcher(hsmpool.Options{}, hsmpool.ScheduledSigner{Signer: b}))
	t.Cleanup(b.batcher.Close)
	b.options = Options{Dir: filepath.Join(t.TempDir(), "audit"), SealInterval: time.Hour}
	b.source = Source{Paths: []string{b.options.Dir}, Keys: envelope.NewKeyring(envelope.TrustedKey{Key: b.Key()})}
	return b
}

func (b *bank) Ready() error {
	if b.down.Load() {
		return hsmpool.ErrUnavailable
	}
	return nil
}

func (b *bank) open() *Log { return testkit.Must(Open(b.options, b.batcher, b.log.Logger())) }

func (b *bank) succeed(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

// serve records a call that is answered.
func serve(l *Log, c Call) {
	l.Conclude(testkit.Must(l.Intend(c)), "", Outcome{Status: 200})
}

// run is one life of a gateway, and returns its chain's folder.
func (b *bank) run(calls int) string {
	l := b.open()
	for i := range calls {
		serve(l, Call{App: "app", Subject: fmt.Sprint("user-", i)})
	}
	b.succeed(l.Close())
	return l.segments.dir
}

// crash loses what is queued.
func crash(l *Log) {
	l.stopUpkeep()
	l.stopWriter()
	l.release()
}

func (b *bank) intact() *Report {
	b.t.Helper()
	report, err := b.source.Verify(nil)
	b.succeed(err)
	b.succeed(report.Err())
	return report
}

func (b *bank) rejected(says string) {
	b.t.Helper()
	report, err := b.source.Verify(nil)
	if err == nil {
		err = report.Err()
	}
	if err == nil || !strings.Contains(err.Error(), says) {
		b.t.Errorf("got %v, want %q", err, says)
	}
}

func (b *bank) entries(kind Kind) (found []Entry) {
	testkit.Must(b.source.Verify(func(_ *Chain, e *Entry) error {
		if e.Kind == kind {
			found = append(found, *e)
		}
		return nil
	}))
	return found
}

// saved returns the path of what export or checkpoint wrote.
func (b *bank) saved(export func(io.Writer) (*Report, error)) string {
	var out bytes.Buffer
	testkit.Must(export(&out))
	path := filepath.Join(b.t.TempDir(), "saved")
	b.write(path, out.String())
	return path
}

func (b *bank) segments() []string { return testkit.Must(b.source.files()) }

func (b *bank) write(path string, lines ...string) {
	b.succeed(os.WriteFile(path, []byte(strings.Join(lines, "")), 0o600))
}

func linesOf(path string) []string {
	lines := strings.SplitAfter(string(testkit.Must(os.ReadFile(path))), "\n")
	return lines[:len(lines)-1]
}

// rehashed returns a segment as someone without the key would make it consistent after an edit.
func rehashed(lines []string) []string {
	text, at := []byte(lines[0]), testkit.Must(parseMark([]byte(strings.TrimSpace(lines[0])))).position
	for _, line := range lines[1:] {
		var e Entry
		if err := json.Unmarshal([]byte(line), &e); err != nil {
			panic(err)
		}
		when := e.Time
		e.Seq, e.Time = 0, time.Time{}
		text, at = at.appendEntry(text, when, encode(&e))
	}
	return []string{string(text)}
}

// today runs a test on a fake clock that starts at the real time, since a segment's day is that of its file.
func today(t *testing.T, test func(*testing.T)) {
	now := time.Now()
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(now))
		test(t)
	})
}
