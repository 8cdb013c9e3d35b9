package main

import (
	"fmt"
	"strings"

	"github.com/qifeng-gateway/qifeng/vectors/internal/format"
)

// A stream says how a stream departs from the usual, which has the events "one", "two" and "three", all sealed.
type stream struct {
	head       head
	start, end frame
	events     []frame
	frames     func([]string) []string // rearranges what travels
	wire       edit
	chunk      int
}

// A frame is an event, or says how the first or last frame departs from the usual.
type frame struct {
	data      string
	members   object // of the meta or summary
	record    edit
	encrypted bool
	content   content
	redacted  bool
	unsealed  bool
	seal      seal
	lines     edit // of the payload as it travels
	wire      edit
}

var noEvents = []frame{}

// second returns the usual events with another in the middle.
func second(f frame) []frame { return []frame{{data: "one"}, f, {data: "three"}} }

// A transcript is a stream as it is being built.
type transcript struct {
	frames    []string
	steps     pairs
	c0, chain string
}

func (t *transcript) step(name, value string) { t.steps = append(t.steps, [2]string{name, value}) }

// close seals the chain as it stands, and adds the frame.
func (t *transcript) close(f frame, frameType, lines string) {
	sealRecord := "{}"
	if !f.unsealed {
		var steps pairs
		sealRecord, steps = f.seal.over(t.chain)
		t.steps = append(t.steps, steps...)
	}
	data := strings.ReplaceAll(lines+"\n"+sealRecord, "\n", "\ndata: ")
	t.frames = append(t.frames, f.wire.apply("event: "+frameType+"\ndata: "+data+"\n\n"))
}

func (t *transcript) event(f frame, seq int) {
	mode := "plaintext"
	if f.encrypted {
		mode = "ciphertext"
	}
	meta := f.record.apply(object{"payload_mode": mode, "stream_chunk_seq": seq}.with(f.members).canonical())
	t.step(fmt.Sprint("meta ", seq), meta)
	frameType, payload, lines := "bank.signed-event", f.data, f.data
	if f.encrypted {
		var steps pairs
		payload, steps = f.content.encrypt(f.data, seq, t.c0+meta)
		lines, t.steps = toBase64(payload), append(t.steps, steps...)
	}
	digest := hash(payload)
	if f.redacted {
		frameType, lines = "bank.redacted-event", toHex(digest)
	}
	t.chain = hash("BANK-SSE-EVENT-v1\n" + t.chain + digest + meta)
	t.step(fmt.Sprint("P", seq), toHex(digest))
	t.step(fmt.Sprint("C", seq), toHex(t.chain))
	t.close(f, frameType, meta+"\n"+f.lines.apply(lines))
}

// build returns the frames, and the vector that releases them all.
func (s stream) build() ([]string, vector) {
	record, headers, in, steps := s.head.build(200, "text/event-stream")
	c0 := hash("BANK-SSE-STARTED-v1\n" + record)
	t := transcript{steps: steps, c0: c0, chain: c0}
	t.step("C0", toHex(c0))
	t.close(s.start, "bank.stream-started", record)
	for i, f := range s.eventFrames() {
		if t.event(f, i+1); i >= 20 && f.unsealed { // thousands would show nothing new
			t.steps = t.steps[:len(t.steps)-3]
		}
	}
	members := object{"event_count": len(s.eventFrames()), "final_chain_hash": toHex(t.chain), "reason": "complete"}.with(s.end.members)
	summary := s.end.record.apply(members.canonical())
	t.chain = hash("BANK-SSE-COMPLETED-v1\n" + t.chain + summary)
	t.step("summary", summary)
	t.step("Cend", toHex(t.chain))
	t.close(s.end, "bank.stream-completed", summary)

	if s.frames != nil {
		t.frames = s.frames(t.frames)
	}
	in.Body, in.Chunk = []byte(s.wire.apply(strings.Join(t.frames, ""))), s.chunk
	expect := answer{Headers: headers}
	expect.End, _ = members["reason"].(string)
	expect.Events, expect.Cursor = restore(s.eventFrames(), in.PrivateKey != "")
	return t.frames, newVector(s.head.kind("stream"), in, expect, t.steps)
}

func (s stream) eventFrames() []frame {
	if s.events == nil {
		return second(frame{data: "two"})
	}
	return s.events
}

// restore returns what an agent gets of these frames.
func restore(frames []frame, hasKey bool) (events []format.Event, cursor string) {
	for _, f := range frames {
		e := format.Event{Opaque: f.redacted || f.encrypted && !hasKey}
		e.Event, _ = f.members["event"].(string)
		e.ID, _ = f.members["id"].(string)
		if epoch := f.members["task_epoch"]; epoch != nil {
			cursor = fmt.Sprint(epoch, "-", f.members["task_event_seq"])
			e.ID = cursor
		}
		if !e.Opaque {
			e.Data = []byte(f.data)
		}
		if f.members["withheld"] == nil {
			events = append(events, e)
		}
	}
	return events, cursor
}

func (s stream) passes() vector {
	_, v := s.build()
	return v
}

// fails expects an error after so many event frames have been released.
func (s stream) fails(released int, classes ...string) vector {
	v := refused(s.passes(), classes...)
	v.Expect.Events, v.Expect.Cursor = restore(s.eventFrames()[:released], v.Input.PrivateKey != "")
	return v
}
