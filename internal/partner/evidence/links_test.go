package evidence

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

// unlinked returns a file's exchanges as format 1 has them.
func unlinked(text string) string {
	text = regexp.MustCompile(`(?m)^\{"evidence":2,"(file|closed)":.*\n|,"prev":"\w+"`).ReplaceAllString(text, "")
	return strings.ReplaceAll(text, `{"evidence":2,`, `{"evidence":1,`)
}

func TestNoRunOfLinesCanBeDeletedUnseen(t *testing.T) {
	lines := slices.Collect(strings.Lines(unpack(sample(t, Options{}))))
	resaved := "\ufeff" + strings.ReplaceAll(strings.Join(lines, ""), "\n", "\r\n\r\n")
	if results, _, err := check(Checker{}, []byte(resaved)); err != nil || len(results) != 2 {
		t.Errorf("saved on Windows, it has %d exchanges: %v", len(results), err)
	}
	for from := range lines {
		for to := from + 1; to <= len(lines) && to-from < len(lines); to++ {
			want := ErrDamaged
			if to == len(lines) {
				want = ErrUnfinished
			}
			if _, _, err := check(Checker{}, []byte(strings.Join(slices.Concat(lines[:from], lines[to:]), ""))); !errors.Is(err, want) {
				t.Errorf("without lines %d to %d: got %v", from+1, to, err)
			}
		}
	}
}

func TestAFileIsMissedUntilRetentionMayTakeIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		options := Options{Dir: t.TempDir(), Retention: 2 * day}
		var k *Keeper
		for range 3 { // each a run of its own
			time.Sleep(time.Second)
			k = open(t, options)
			keepWhole(t, k, sign("/", nil), "body")
			succeed(t, k.Close())
		}
		files, paths := filesOf(k), testkit.Must(Files(options.Dir))
		read := func(checkpoint Checkpoint, files ...[]byte) *Links {
			c := Checker{Verifier: envelope.Verifier{Keys: trusted}, Content: io.Discard, Report: func(*Result) {}}
			succeed(t, c.Links.Expect(checkpoint))
			for _, file := range files {
				succeed(t, c.Read(bytes.NewReader(file)))
			}
			return &c.Links
		}
		all := read(Checkpoint{Format: checkpointFormat}, files...).Checkpoint()
		for _, gone := range [][]string{{filepath.Base(paths[1])}, nil} {
			if links := read(all, files[0], files[2]); !slices.Equal(links.Absent(nil), gone) || !slices.Equal(links.Unmet(), gone) {
				t.Errorf("%q are absent and %q unmet, want %q", links.Absent(nil), links.Unmet(), gone)
			}
			time.Sleep(options.Retention)
		}
	})
}

func TestWhatIsReleasedHasBeenSynced(t *testing.T) {
	k := open(t, Options{})
	succeed(t, startLive(k, sign("/", nil)).send("one"))
	if results, _, _ := check(Checker{}, testkit.Must(os.ReadFile(testkit.Must(Files(k.options.Dir))[0]))); results[0].Events != 1 {
		t.Error("the event is not in the file")
	}
	succeed(t, k.turn.hold(func() error {
		if k.file.unsynced > 0 {
			return fmt.Errorf("%d lines are not synced", k.file.unsynced)
		}
		return nil
	}))
}
