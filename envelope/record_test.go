package envelope

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"github.com/gowebpki/jcs"
)

func randomText(random *rand.Rand) []byte {
	text := make([]byte, 1+random.IntN(12))
	for i := range text {
		text[i] = byte(0x20 + random.IntN(0x5f))
	}
	return text
}

func TestWrittenRecordsAreJCSAndParseBack(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for i := range 500 {
		var event, parsedEvent Event
		event.Type = randomText(random)
		if i%2 == 0 {
			event.ID, event.Encrypted = randomText(random), true
		} else {
			event.TaskID, event.Cursor = randomText(random), Cursor{[8]byte{byte(i)}, 1 + random.Uint64N(maxNumber)}
			event.Resync, event.Withheld = i%3 == 0, i%5 == 0
		}
		meta := event.appendMeta(nil, maxNumber)
		if must(parsedEvent.parseMeta(meta)) != maxNumber || !reflect.DeepEqual(event, parsedEvent) {
			t.Fatalf("%s parses as %+v", meta, parsedEvent)
		}

		head := &Head{AppID: "a", Status: 200 + i%400, ResumeAfter: uint64(i % 3), Headers: map[string]string{
			"x-b": string(randomText(random)) + "{", "x": `\"`, "x_a": "<&>",
		}}
		if i%2 == 0 {
			head.encryption = &encryption{wrappedKey: [113]byte{4}}
		}
		if parsed := must(parseHead(head.record())); !reflect.DeepEqual(head, parsed) {
			t.Fatalf("%s parses as %+v", head.record(), parsed)
		}

		s := seal{statement: statement{signedAt: random.Uint64N(maxNumber), size: 9}, path: randomText(random)}
		summary := new(chain).summary(ReasonLimit)
		for _, record := range [][]byte{meta, head.record(), s.append(nil), s.message()[len(domainSeal):], summary} {
			if want := must(jcs.Transform(record)); !bytes.Equal(record, want) {
				t.Fatalf("wrote %s, but JCS gives %s", record, want)
			}
		}
	}
}

func TestRecordsOutsideTheProfileAreMalformed(t *testing.T) {
	const mode, seq = `"payload_mode":"plaintext"`, `"stream_chunk_seq":1`
	for _, meta := range []string{
		``, `{}`, `[]`, `{` + mode + `}`, `{` + seq + `,` + mode + `}`,
		`{` + mode + `, ` + seq + `}`, `{` + mode + seq + `}`, `{,` + mode + `,` + seq + `}`,
		`{` + mode + `,` + seq + `,}`, `{` + mode + `,` + seq + `} `, `{` + mode + `,` + seq,
		`{` + mode + `,` + seq + `,` + seq + `}`, `{` + mode + `,` + seq + `,"x":1}`,
		`{` + mode + `,` + seq + `,"withheld":false}`, `{` + mode + `,` + seq + `.0}`, `{` + mode + `,` + seq + `e0}`,
		`{` + mode + `,"stream_chunk_seq":01}`, `{` + mode + `,"stream_chunk_seq":-1}`,
		`{` + mode + `,"stream_chunk_seq":9007199254740992}`, `{` + mode + `,"stream_chunk_seq":18446744073709551617}`,
		`{"payload_mode":"plain",` + seq + `}`,
		`{"event":"",` + mode + `,` + seq + `}`, `{"event":null,` + mode + `,` + seq + `}`,
		`{"event":"\u0041",` + mode + `,` + seq + `}`, `{"event":"\/",` + mode + `,` + seq + `}`,
		`{"event":"é",` + mode + `,` + seq + `}`, `{"event":"message",` + mode + `,` + seq + `}`,
		`{"event":"` + strings.Repeat("x", maxRecord) + `",` + mode + `,` + seq + `}`,
		`{` + mode + `,"resync":true,` + seq + `}`, `{` + mode + `,` + seq + `,"task_id":"t"}`,
	} {
		if _, err := new(Event).parseMeta([]byte(meta)); !errors.Is(err, ErrMalformed) {
			t.Errorf("%.90s: got %v", meta, err)
		}
	}
}

func TestCursors(t *testing.T) {
	if got := must(ParseCursor("00112233aabbccdd-60")).String(); got != "00112233aabbccdd-60" {
		t.Errorf("got %s", got)
	}
	for _, text := range []string{"", "6", "00112233aabbccdd-0", "00112233aabbccdd-06", "00112233AABBCCDD-6", "0011-6", "00112233aabbccdd-9007199254740992"} {
		if _, err := ParseCursor(text); !errors.Is(err, ErrMalformed) {
			t.Errorf("%q: got %v", text, err)
		}
	}
}
