package envelope

import (
	"fmt"
	"strings"
	"sync"
	"testing"
)

// A load is a burst of events under one seal, on each of some streams.
type load struct {
	streams, events, size int
	text                  string
	encrypted             bool
}

var loads = []load{
	{32, 150, 300, "x", false}, {32, 150, 300, "x", true}, {32, 150, 300, "华", false}, {32, 150, 300, "华", true},
	{1, 150, 300, "x", false}, {4, 150, 300, "x", false}, {20, 50, 300, "x", false},
	{1, 1, 300, "x", false}, {4, 1, 300, "x", false}, {32, 1, 300, "x", false}, {32, 1, 300, "x", true},
	{1, 16, 4096, "x", false}, {16, 1, 40 << 10, "x", false}, {16, 1, 40 << 10, "x", true}, {16, 1, 1 << 20, "x", false},
}

func (l load) String() string {
	return fmt.Sprintf("%dx%dx%dB/ascii=%t/encrypted=%t", l.streams, l.events, l.size, len(l.text) == 1, l.encrypted)
}

func (l load) event() *Event {
	e := dataEvent(strings.Repeat(l.text, l.size/len(l.text)))
	e.Encrypted = l.encrypted
	return e
}

func (l load) report(b *testing.B) {
	b.ReportMetric(float64(b.Elapsed())/float64(b.N*l.streams*l.events), "ns/event")
}

// replay is a source that goes back to the start of its data.
type replay struct {
	data []byte
	at   int
}

func (r *replay) Read(p []byte) (int, error) {
	n := copy(p, r.data[r.at:])
	r.at = (r.at + n) % len(r.data)
	return n, nil
}

// writing returns a function that frames the bursts and cuts them, as a gateway does.
func (l load) writing(testing.TB) func() {
	writers, wires, hashes := make([]*StreamWriter, l.streams), make([][]byte, l.streams), make([]Digest, l.streams)
	for i := range writers {
		writers[i], wires[i] = startForTest()
		writers[i].HashInPlace()
	}
	e := l.event()
	return func() {
		for i, w := range writers {
			wire := wires[i][:0]
			for range l.events {
				wire = must(w.AppendEvent(wire, e))
			}
			wires[i] = wire
		}
		CutAll(writers, hashes)
	}
}

// reading returns a function that verifies the bursts and restores them, each
// in a goroutine as an adapter does. They are always the same, so the Keyring knows their root.
func (l load) reading(t testing.TB) func() {
	verifier := liveVerifier()
	var done sync.WaitGroup
	w, started := startForTest()
	started = AppendSeal(started, sealOf(w.Cut()))
	var wire []byte
	for range l.events {
		wire = must(w.AppendEvent(wire, l.event()))
	}
	wire = AppendSeal(wire, sealOf(w.Cut()))
	turns := make([]chan struct{}, l.streams)
	for i := range turns {
		source := &replay{data: started}
		r := verifier.Stream(source)
		must(r.Head())
		source.data, turns[i] = wire, make(chan struct{}, 1)
		t.Cleanup(func() { close(turns[i]) })
		go func() {
			start := r.chain
			var native []byte
			for range turns[i] {
				r.chain, native = start, native[:0]
				for range l.events {
					native = must(r.Next()).AppendNative(native)
				}
				done.Done()
			}
		}()
	}
	return func() {
		done.Add(len(turns))
		for _, turn := range turns {
			turn <- struct{}{}
		}
		done.Wait()
	}
}

func benchmarkLoads(b *testing.B, prepare func(load, testing.TB) func()) {
	for _, l := range loads {
		b.Run(l.String(), func(b *testing.B) {
			burst := prepare(l, b)
			burst()
			b.ReportAllocs()
			for b.Loop() {
				burst()
			}
			l.report(b)
		})
	}
}

func BenchmarkStreamWriter(b *testing.B) { benchmarkLoads(b, load.writing) }

func BenchmarkStreamReader(b *testing.B) { benchmarkLoads(b, load.reading) }
