package parsers

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/envelope"
)

// A genuineStream is one that the bank sealed, and what it says.
type genuineStream struct {
	*handStream
	says   []string
	reason string
}

func describe(e *envelope.Event) string {
	return fmt.Sprintf("%s|%s|%s|%d|%t|%t|%s", e.Type, e.ID, e.TaskID, e.Cursor.Seq, e.Resync, e.Withheld, e.Data)
}

// genuineStreams all answer the same request, so that only the chain tells their frames apart.
func genuineStreams() (streams []genuineStream) {
	for i, reason := range []string{"complete", "complete", "denied"} {
		mode, name := "plaintext", fmt.Sprint("stream ", i)
		if i == 1 {
			mode = "ciphertext"
		}
		task := func(seq int) string {
			return fmt.Sprintf(`"stream_chunk_seq":%d,"task_epoch":"0011223344556677","task_event_seq":%d,"task_id":"t"`, seq, seq+4)
		}
		s := startStream(headOf(byte(i), i == 1), i == 0).
			event(`{"event":"e","id":"1","payload_mode":"`+mode+`","stream_chunk_seq":1}`, name+"\n\n 姓名", false).
			event(`{"payload_mode":"`+mode+`","resync":true,`+task(2)+`}`, "{}", true).
			event(`{"payload_mode":"plaintext",`+task(3)+`,"withheld":true}`, "", i == 2).
			event(`{"payload_mode":"`+mode+`",`+task(4)+`}`, name, false)
		streams = append(streams, genuineStream{s.end(s.summary(reason)), []string{
			"e|1||0|false|false|" + name + "\n\n 姓名", "||t|6|true|false|{}", "||t|7|false|true|", "||t|8|false|false|" + name,
		}, reason})
	}
	return streams
}

// permits reports whether the seals within an input entitle a verifier to these events and this ending.
func (g genuineStream) permits(input string, released []string, ending string) bool {
	covered := 0
	for seal, events := range g.seals {
		if strings.Contains(input, seal) {
			covered = max(covered, events)
		}
	}
	return len(released) <= covered && slices.Equal(released, g.says[:len(released)]) &&
		(ending == "" || ending == g.reason && len(released) == len(g.says) && strings.Contains(input, g.lastSeal))
}

// rearrange makes the changes that mutating bytes seldom does. Each step is three
// bytes: what to do, at which line, and with which of the spare lines.
func rearrange(text string, steps []byte, spare []string) string {
	lines := strings.SplitAfter(text, "\n")
	for ; len(steps) >= 3 && len(lines) > 0; steps = steps[3:] {
		at, other := int(steps[1])%len(lines), int(steps[2])%len(spare)
		run := 1 + int(steps[0]>>2)%8
		switch steps[0] % 4 {
		case 0:
			lines = slices.Delete(lines, at, min(at+run, len(lines)))
		case 1:
			lines = slices.Insert(lines, at, spare[other:min(other+run, len(spare))]...)
		case 2:
			lines[at] = spare[other]
		case 3:
			lines[at] = "data: {}\n"
		}
	}
	return strings.Join(lines, "")
}

// endingOf returns the reason with which a stream was found to end, or nothing if it was rejected.
func endingOf(t *testing.T, err error) string {
	if end, ok := errors.AsType[*envelope.EndError](err); ok {
		return string(end.Reason)
	} else if errors.Is(err, io.EOF) {
		return "complete"
	} else if _, ok := errors.AsType[envelope.Class](err); !ok {
		t.Fatalf("%v has no class", err)
	}
	return ""
}

func FuzzStreamVerifier(f *testing.F) {
	genuine := genuineStreams()
	var spare []string
	for _, g := range genuine {
		spare = slices.AppendSeq(spare, strings.Lines(g.text))
		f.Add(g.text, []byte{}, []byte{}, false)
		f.Add(g.text, []byte{}, []byte{40}, true)
		f.Add(strings.Replace(g.text, `"id":"1"`, `"id":"2"`, 1), []byte{3, 14, 0}, []byte{}, false)
		f.Add(g.text, []byte{16, 16, 0}, []byte{}, true)
	}
	f.Fuzz(func(t *testing.T, text string, steps, sizes []byte, evidence bool) {
		text = rearrange(text, steps, spare)
		verifier, src := liveVerifier(), &splitReader{rest: []byte(text), sizes: sizes}
		verifier.Evidence = evidence
		stream := verifier.Stream(src)
		var released []string
		permitted := func(ending string) bool {
			read := text[:len(text)-len(src.rest)]
			return slices.ContainsFunc(genuine, func(g genuineStream) bool { return g.permits(read, released, ending) })
		}

		event, err := stream.Next()
		for ; err == nil; event, err = stream.Next() {
			if released = append(released, describe(event)); !permitted("") {
				t.Fatalf("released %q from\n%s", released, text)
			}
		}
		ending := endingOf(t, err)
		if untouched := slices.ContainsFunc(genuine, func(g genuineStream) bool { return g.text == text }); !permitted(ending) || untouched && ending == "" {
			t.Fatalf("ended with %v after %q from\n%s", err, released, text)
		}
		if event, again := stream.Next(); event != nil || !errors.Is(again, err) {
			t.Fatalf("went on after %v with %v", err, again)
		}
	})
}

type wireResponse struct {
	status           int
	head, seal, body string
}

func FuzzResponseVerifier(f *testing.F) {
	plaintexts := map[wireResponse]string{}
	for i, plaintext := range []string{`{"amount":1234567890123456789}`, "secret", ""} {
		head, body := headOf(byte(i), i == 1), plaintext
		c0 := sm3Of("BANK-RESPONSE-v1\n", head)
		if i == 1 {
			body = encrypt(plaintext, 0, c0)
		}
		seal := sealOf(sm3Of("BANK-BODY-v1\n", c0, sm3Of(body)))
		plaintexts[wireResponse{200, head, seal, body}] = plaintext
		f.Add(200, head, seal, body)
		f.Add(200, head, seal, body+" ")
	}
	f.Fuzz(func(t *testing.T, status int, head, seal, body string) {
		want, genuine := plaintexts[wireResponse{status, head, seal, body}]
		verified, got, err := liveVerifier().Response(&envelope.Response{Status: status, Head: base64Of(head), Seal: base64Of(seal), Body: []byte(body)})
		if _, classed := errors.AsType[envelope.Class](err); classed == genuine || genuine != (verified != nil) || string(got) != want {
			t.Fatalf("genuine: %t, but got %q, %v", genuine, got, err)
		}
		if genuine && !maps.Equal(verified.Headers, map[string]string{"a": `"1"`, "b": `\`}) {
			t.Fatalf("the headers are %q", verified.Headers)
		}
	})
}
