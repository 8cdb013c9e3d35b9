package envelope

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// A forged stream shares its sweeps and its signatures with genuine ones.
func TestStreamsVerifiedTogetherAreJudgedApart(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1)) // so that they surely meet
	const streams, runs = 40, 4
	random := rand.New(rand.NewPCG(11, 12))
	writers, wires, want := make([]*StreamWriter, streams), make([][]byte, streams), make([][]string, streams)
	for i := range writers {
		writers[i], wires[i] = startForTest()
	}
	forgedRun := func(stream int) int { return stream % (2 * runs) } // or none, if there is no such run
	for run := range runs {
		for i, w := range writers {
			for n := range 1 + random.IntN(40) {
				text := fmt.Sprintf("run %d, event %d %s", run, n, strings.Repeat("x", random.IntN(400)))
				if run < forgedRun(i) {
					want[i] = append(want[i], text)
				}
				e := dataEvent(text)
				e.Encrypted = n%3 == 1
				wires[i] = must(w.AppendEvent(wires[i], e))
			}
			if run == runs-1 {
				wires[i] = must(w.AppendEnd(wires[i], ReasonComplete))
			}
		}
		var tree Tree
		hashes := make([]Digest, streams)
		CutAll(writers, hashes)
		signature := must(Sign(bankKey, tree.Build(hashes, public(bankKey).ID(), time.Now())))
		for i := range wires {
			seal := tree.AppendSeal(nil, i, signature)
			if run == forgedRun(i) && i < streams/2 {
				wires[i] = []byte(strings.Replace(string(wires[i]), fmt.Sprintf("run %d, event 0", run), "forged", 1))
			} else if run == forgedRun(i) {
				s := must(parseSeal(seal, nil))
				s.path[random.IntN(len(s.path))] ^= 1
				seal = s.append(nil)
			}
			wires[i] = AppendSeal(wires[i], seal)
		}
	}

	for _, threads := range []int{1, 4} {
		runtime.GOMAXPROCS(threads)
		verifier := liveVerifier()
		var readers sync.WaitGroup
		for i, wire := range wires {
			readers.Go(func() {
				wantErr := io.EOF
				if forgedRun(i) < runs && i < streams/2 {
					wantErr = ErrBrokenChain
				} else if forgedRun(i) < runs {
					wantErr = ErrBadSeal
				}
				if got, err := drain(verifier, string(wire)); !errors.Is(err, wantErr) || !slices.Equal(got, want[i]) {
					t.Errorf("stream %d: got %d events and %v, want %d and %v", i, len(got), err, len(want[i]), wantErr)
				}
			})
		}
		readers.Wait()
	}
}

func TestAnArenaOutlastsOnlyBurstsOfItsOwnSize(t *testing.T) {
	var a arena
	a.keep(make([]byte, 1<<20))
	if a = a.emptied(); cap(a) < 1<<20 {
		t.Error("the memory for a large burst is not reused")
	}
	a.keep([]byte("small"))
	if a = a.emptied(); cap(a) > 0 {
		t.Error("a small burst keeps a large one's memory")
	}
}
