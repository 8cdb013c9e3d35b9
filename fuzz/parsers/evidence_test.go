package parsers

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/partner/evidence"
)

const keptEvents, keptBody = "data: one\n\ndata: two\n\n", "body"

// genuineEvidence has one request answered twice: by a stream, and whole.
func genuineEvidence() (file string) {
	add := func(name string, value any) {
		file += fmt.Sprintf(`{"evidence":1,"request":"%s",%q:%s}`+"\n", requestDigest, name, must(json.Marshal(value)))
	}
	sent := object{"base": "BANK-REQUEST-v1\n@query:\n", "omitted": []string{"@query"}, "signature": make([]byte, 64)}
	head := headOf(0, false)
	s := startStream(head, true).
		event(`{"payload_mode":"plaintext","stream_chunk_seq":1}`, "one", false).
		event(`{"payload_mode":"plaintext","stream_chunk_seq":2}`, "two", true)
	add("sent", sent)
	for _, frame := range strings.SplitAfterN(s.end(s.summary("complete")).text, "\n\n", 4) {
		add("frames", frame)
	}
	add("end", "complete")
	add("sent", sent)
	seal := sealOf(sm3Of("BANK-BODY-v1\n", sm3Of("BANK-RESPONSE-v1\n", head), sm3Of(keptBody)))
	add("whole", object{"status": 200, "head": head, "seal": seal, "body": []byte(keptBody)})
	add("end", "complete")
	return file
}

func FuzzEvidence(f *testing.F) {
	genuine := genuineEvidence()
	f.Add(genuine, []byte{}, false, uint16(0))
	f.Add(genuine, []byte{0, 2, 0}, true, uint16(0))
	f.Add(genuine, []byte{}, true, uint16(9))
	f.Add(strings.Replace(genuine, "data: one", "data: won", 1), []byte{}, false, uint16(0))
	compressor := must(zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest)))
	f.Fuzz(func(t *testing.T, text string, steps []byte, compressed bool, cut uint16) {
		text = rearrange(text, steps, slices.Collect(strings.Lines(genuine)))
		file := text
		if compressed {
			file = string(compressor.EncodeAll([]byte(text), nil))
		}
		var content strings.Builder
		sound := 0
		checker := evidence.Checker{Verifier: envelope.Verifier{Keys: bankKeys}, Content: &content, Report: func(r *evidence.Result) {
			shown := ""
			if r.Request.Digest == requestDigest {
				shown = content.String()
				content.Reset()
			}
			all := shown == keptEvents || shown == keptBody
			if !all && (r.Err == nil && r.Hidden == 0 || !strings.HasPrefix(keptEvents, shown)) {
				t.Fatalf("showed %q, ending with %v, from\n%s", shown, r.Err, text)
			} else if all && r.Err == nil {
				sound++
			}
		}}
		err := checker.Read(strings.NewReader(file[:max(0, len(file)-int(cut))]))
		if checker.Finish(); content.Len() > 0 || text == genuine && cut == 0 && (err != nil || sound != 2) {
			t.Fatalf("%d exchanges are sound, %q is of none, and reading says %v of\n%s", sound, content.String(), err, text)
		}
	})
}
