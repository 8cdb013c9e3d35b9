package envelope

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/envelope/sse"
)

func startForTest() (*StreamWriter, []byte) {
	w, wire, err := StartStream(nil, Head{AppID: "demo-partner", RequestDigest: testDigest}, public(encryptionKey))
	return must(w, err), wire
}

func dataEvent(data string) *Event { return &Event{Event: sse.Event{Data: []byte(data)}} }

func TestWrittenStreamsVerify(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 8))
	for _, shape := range []struct{ events, size, cutOneIn int }{{0, 1, 1}, {50, 9, 3}, {9000, 2, 1e9}, {12, 200_000, 1e9}} {
		w, wire := startForTest()
		var want []string
		for range shape.events {
			want = append(want, strings.Repeat(" x\n", random.IntN(shape.size)))
			e := dataEvent(want[len(want)-1])
			e.Encrypted = random.IntN(2) == 0
			if wire = must(w.AppendEvent(wire, e)); w.MustCut() || random.IntN(shape.cutOneIn) == 0 {
				wire = AppendSeal(wire, sealOf(w.Cut()))
			}
		}
		wire = must(w.AppendEnd(wire, ReasonComplete))
		got, err := drain(liveVerifier(), string(AppendSeal(wire, sealOf(w.Cut()))))
		if !errors.Is(err, io.EOF) || !slices.Equal(got, want) {
			t.Errorf("%+v: got %d events, %v", shape, len(got), err)
		}
	}
}

func TestRefusedEventLeavesTheStreamIntact(t *testing.T) {
	w, wire := startForTest()
	for name, c := range map[string]struct {
		event *Event
		want  error
	}{
		"CR":           {dataEvent("a\rb"), ErrMalformed},
		"not UTF-8":    {dataEvent("\xff"), ErrMalformed},
		"foreign type": {&Event{Event: sse.Event{Type: []byte("通知")}}, ErrMalformed},
		"long id":      {&Event{Event: sse.Event{ID: []byte(strings.Repeat("x", maxRecord))}}, ErrTooLarge},
		"tag too much": {&Event{Event: sse.Event{Data: make([]byte, MaxPayload-tagSize+1)}, Encrypted: true}, ErrTooLarge},
	} {
		var err error
		if wire, err = w.AppendEvent(wire, c.event); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v", name, err)
		}
	}
	wire = must(w.AppendEnd(wire, ReasonLimit))
	got, err := drain(liveVerifier(), string(AppendSeal(wire, sealOf(w.Cut()))))
	if end, ok := errors.AsType[*EndError](err); !ok || end.Reason != ReasonLimit || len(got) > 0 {
		t.Errorf("got %q, %v", got, err)
	}
	if _, err := w.AppendEvent(nil, dataEvent("late")); err == nil {
		t.Error("wrote an event after the end")
	}
}

func TestRestoredEvents(t *testing.T) {
	for want, e := range map[string]Event{
		"event: t\nid: 1\ndata: a\ndata:  b\n\n": {Event: sse.Event{Type: []byte("t"), ID: []byte("1"), Data: []byte("a\n b")}},
		"id: 0100000000000000-7\ndata: \n\n":     {Cursor: Cursor{[8]byte{1}, 7}},
		"":                                       {Withheld: true},
	} {
		if got := string(e.AppendNative(nil)); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestTheCallerMayReuseItsBuffersAtOnce(t *testing.T) {
	w, wire := startForTest()
	var want []string
	var frame []byte
	for i := range 6 * pendingPayloads {
		want = append(want, strings.Repeat("x", i*i%5000))
		e := dataEvent(want[i])
		e.Encrypted, e.ID = i%3 == 0, []byte("id")
		frame = must(w.AppendEvent(frame[:0], e))
		wire = append(wire, frame...)
		clear(e.Data)
		clear(e.ID)
		clear(frame)
	}
	wire = must(w.AppendEnd(wire, ReasonComplete))
	if got, err := drain(liveVerifier(), string(AppendSeal(wire, sealOf(w.Cut())))); !errors.Is(err, io.EOF) || !slices.Equal(got, want) {
		t.Errorf("got %d events, %v", len(got), err)
	}
}

func TestStreamsCutTogetherVerify(t *testing.T) {
	random := rand.New(rand.NewPCG(9, 10))
	for _, streams := range []int{0, 1, 2, 9, 17, 40} {
		writers, wires, want := make([]*StreamWriter, streams), make([][]byte, streams), make([][]string, streams)
		for i := range writers {
			if writers[i], wires[i] = startForTest(); i%2 == 0 {
				writers[i].HashInPlace()
			}
		}
		for round := range 3 {
			for i, w := range writers {
				for range 1 + random.IntN(1<<random.IntN(9)) {
					want[i] = append(want[i], strings.Repeat("x", random.IntN(1<<random.IntN(13)))+"\ny"[:random.IntN(3)])
					e := dataEvent(want[i][len(want[i])-1])
					e.Encrypted, e.ID = random.IntN(2) == 0, bytes.Repeat([]byte("i"), random.IntN(150))
					wires[i] = must(w.AppendEvent(wires[i], e))
				}
				if round == 2 {
					wires[i] = must(w.AppendEnd(wires[i], ReasonComplete))
				}
			}
			hashes := make([]Digest, streams)
			CutAll(writers, hashes)
			for i, w := range writers {
				if wires[i] = AppendSeal(wires[i], sealOf(hashes[i])); w.pending != nil {
					t.Fatal("a writer holds a buffer after its cut")
				}
			}
		}
		for i := range writers {
			if got, err := drain(liveVerifier(), string(wires[i])); !errors.Is(err, io.EOF) || !slices.Equal(got, want[i]) {
				t.Fatalf("stream %d of %d: got %d events, %v", i, streams, len(got), err)
			}
		}
	}
}
