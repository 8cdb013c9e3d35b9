package parsers

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"strings"
	"testing"

	"github.com/gowebpki/jcs"

	"github.com/qifeng-gateway/qifeng/envelope"
)

type object = map[string]any

// A rule says whether a decoded value is one that the profile allows.
type rule func(any) bool

func text(pattern string) rule {
	form := whole(pattern)
	return func(value any) bool {
		s, ok := value.(string)
		return ok && isPrintable.MatchString(s) && form.MatchString(s)
	}
}

func integer(least, most float64) rule {
	return func(value any) bool {
		n, ok := value.(float64)
		return ok && n == float64(int64(n)) && least <= n && n <= most
	}
}

func isTrue(value any) bool { return value == true }

func isBase64(value any) bool {
	s, _ := value.(string)
	decoded, _ := base64.StdEncoding.DecodeString(s)
	return value == base64.StdEncoding.EncodeToString(decoded)
}

// members takes a name that ends in ? to be optional.
func members(rules map[string]rule) rule {
	return func(value any) bool {
		o, ok := value.(object)
		known := 0
		for name, allows := range rules {
			name, optional := strings.CutSuffix(name, "?")
			member, present := o[name]
			if ok = ok && (present && allows(member) || !present && optional); present {
				known++
			}
		}
		return ok && known == len(o)
	}
}

var neverSealed = whole(`content-length|content-encoding|set-cookie|` + hopByHop)

func isHeaders(value any) bool {
	headers, ok := value.(object)
	for name, value := range headers {
		ok = ok && isLowerToken.MatchString(name) && !neverSealed.MatchString(name) && anyText(value)
	}
	return ok
}

// Sections 3, 4, 6.1 and 7 of the profile.
var (
	anyText, someText = text(`.*`), text(`.+`)
	hex16, hex32      = text(`[0-9a-f]{32}`), text(`[0-9a-f]{64}`)
	natural, positive = integer(0, 1<<53-1), integer(1, 1<<53-1)

	isHead = members(map[string]rule{
		"app_id": text(appID), "headers": isHeaders, "request_digest": hex32, "response_id": hex16, "resume_after?": positive,
		"status": integer(200, 200), "suite": text(`SM2-SM3-SM4GCM`), "version": integer(1, 1),
		"encryption?": members(map[string]rule{
			"key_commitment": hex32, "key_id": hex16, "wrapped_key": text(`B[A-P][A-Za-z0-9+/]{148}[AEIMQUYcgkosw048]=`),
		}),
	})
	isPlainMeta = members(map[string]rule{
		"event?": someText, "id?": someText, "payload_mode": text(`plaintext|ciphertext`), "stream_chunk_seq": integer(1, 1), "withheld?": isTrue,
	})
	isTaskMeta = members(map[string]rule{
		"event?": someText, "payload_mode": text(`plaintext|ciphertext`), "stream_chunk_seq": integer(1, 1), "withheld?": isTrue,
		"resync?": isTrue, "task_epoch": text(`[0-9a-f]{16}`), "task_event_seq": positive, "task_id": someText,
	})
	isSummary = members(map[string]rule{
		"event_count": integer(0, 0), "final_chain_hash": hex32, "reason": text(`complete|upstream_error|denied|expired|limit|unavailable`),
	})
	isSeal = members(map[string]rule{
		"chain_hash": hex32, "index": natural, "key_id": hex16, "path": isBase64,
		"signature": text(signature64), "signed_at": natural, "size": integer(1, 4096),
	})
)

// canonical decodes a record that is its own RFC 8785 form, and is nil for any other.
func canonical(record string) (decoded object) {
	if form, err := jcs.Transform([]byte(record)); err != nil || string(form) != record || len(record) > 2048 || json.Unmarshal(form, &decoded) != nil {
		return nil
	}
	return decoded
}

// agree requires that a record is accepted exactly if it is valid, and then read as it decodes.
func agree(t *testing.T, kind string, valid bool, err error, same func() bool) {
	t.Helper()
	if valid != (err == nil) {
		t.Fatalf("as a %s it is valid: %t, but the verifier says: %v", kind, valid, err)
	}
	if valid && !same() {
		t.Fatalf("as a %s it is misread", kind)
	}
}

func stringAt(o object, name string) string { s, _ := o[name].(string); return s }
func numberAt(o object, name string) uint64 { n, _ := o[name].(float64); return uint64(n) }

// FuzzRecords has the bank seal each input in the place of a record, so that only its form can be at fault.
func FuzzRecords(f *testing.F) {
	const head, meta, summary, seal = 0, 1, 2, 3
	goodHead := headOf(0, true)
	started := func() *handStream { return startStream(goodHead, false) }
	f.Add(uint8(head), goodHead)
	f.Add(uint8(head), strings.Replace(headOf(0, false), `"status"`, `"resume_after":9007199254740991,"status"`, 1))
	f.Add(uint8(meta), `{"event":"a\"b","id":"\\","payload_mode":"ciphertext","stream_chunk_seq":1}`)
	f.Add(uint8(meta), `{"payload_mode":"plaintext","resync":true,"stream_chunk_seq":1,"task_epoch":"0011223344556677","task_event_seq":90,"task_id":"t","withheld":true}`)
	f.Add(uint8(meta), `{"event":"\u0061","payload_mode":"plaintext","stream_chunk_seq":1.0}`)
	f.Add(uint8(summary), started().summary("limit"))
	f.Add(uint8(seal), sealOf(sm3Of()))
	f.Fuzz(func(t *testing.T, kind uint8, record string) {
		if kind%4 != seal && strings.ContainsAny(record, "\r\n") { // which would be framing
			return
		}
		want, verifier := canonical(record), envelope.Verifier{Keys: bankKeys, Evidence: true}
		read := func(s *handStream) *envelope.StreamReader { return verifier.Stream(strings.NewReader(s.text)) }
		switch kind % 4 {
		case head:
			got, err := read(startStream(record, true)).Head()
			agree(t, "head", isHead(want), err, func() bool {
				return got.AppID == want["app_id"] && got.RequestDigest.String() == want["request_digest"] &&
					got.ResumeAfter == numberAt(want, "resume_after") && got.Encrypted() == (want["encryption"] != nil) &&
					maps.EqualFunc(got.Headers, want["headers"].(object), func(a string, b any) bool { return a == b })
			})
		case meta:
			got, err := read(started().event(record, "", true)).Next()
			encrypted, withheld := want["payload_mode"] == "ciphertext", isTrue(want["withheld"])
			agree(t, "meta", (isPlainMeta(want) || isTaskMeta(want)) && want["event"] != "message" && (!encrypted || !withheld), err, func() bool {
				return string(got.Type) == stringAt(want, "event") && string(got.ID) == stringAt(want, "id") &&
					string(got.TaskID) == stringAt(want, "task_id") && got.Cursor.Seq == numberAt(want, "task_event_seq") &&
					(got.Cursor.Seq == 0 || fmt.Sprintf("%x", got.Cursor.Epoch) == want["task_epoch"]) &&
					got.Encrypted == encrypted && got.Withheld == withheld && got.Resync == isTrue(want["resync"])
			})
		case summary:
			s := started()
			_, err := read(s.end(record)).Next()
			ending := endingOf(t, err)
			if ending != "" {
				err = nil
			}
			agree(t, "summary", isSummary(want) && want["final_chain_hash"] == fmt.Sprintf("%x", s.c0), err, func() bool { return ending == want["reason"] })
		case seal:
			at, err := bankKeys.CheckSeal([]byte(record), envelope.Digest([]byte(sm3Of())))
			if !errors.Is(err, envelope.ErrMalformed) {
				err = nil
			}
			agree(t, "seal", isSeal(want), err, func() bool { return uint64(at.UnixMilli()) == numberAt(want, "signed_at") })
		}
	})
}

// FuzzStreamWriter requires canonical records of the writer, and that the reader gives back what it was given.
func FuzzStreamWriter(f *testing.F) {
	f.Add("x-a", `"\<&>`, "type", "7", "", "one\n\n two\n", uint64(0), false)
	f.Add("set-cookie", "é", "", "", `t"1`, "{}", uint64(1<<53-1), true)
	f.Add("A", "", "message", "\x7f", "", "\r", uint64(1), true)
	f.Fuzz(func(t *testing.T, header, value, eventType, id, task, data string, seq uint64, encrypted bool) {
		head := envelope.Head{AppID: "app", RequestDigest: requestDigest, Headers: map[string]string{header: value, "m": "1"}}
		given := envelope.Event{TaskID: []byte(task), Cursor: envelope.Cursor{Seq: seq}, Encrypted: encrypted}
		given.Type, given.ID, given.Data = []byte(eventType), []byte(id), []byte(data)
		var recipient *envelope.PublicKey
		if encrypted {
			recipient = partnerPublic
		}
		writer, wire, err := envelope.StartStream(nil, head, recipient)
		if errors.Is(err, envelope.ErrTooLarge) {
			return
		}
		wire, refusal := must(writer, err).AppendEvent(wire, &given)
		wire = must(writer.AppendEnd(wire, envelope.ReasonComplete))
		last := writer.Cut()
		wire = envelope.AppendSeal(wire, []byte(sealOf(string(last[:]))))

		frames, _ := referenceSSE(string(wire), len(wire))
		for _, frame := range frames {
			if lines := strings.Split(frame.Data, "\n"); canonical(lines[0]) == nil || canonical(lines[len(lines)-1]) == nil {
				t.Fatalf("a record is not canonical in %q", frame.Data)
			}
		}
		stream := liveVerifier().Stream(strings.NewReader(string(wire)))
		if refusal == nil {
			if got, err := stream.Next(); err != nil || describe(got) != describe(&given) {
				t.Fatalf("wrote %s, and read %v, %v", describe(&given), got, err)
			}
		}
		if _, err := stream.Next(); !errors.Is(err, io.EOF) {
			t.Fatalf("after %v, the stream ends with %v", refusal, err)
		}
	})
}
