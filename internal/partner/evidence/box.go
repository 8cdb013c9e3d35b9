package evidence

import (
	"bytes"
	"slices"
	"strings"
	"sync"

	"github.com/emmansun/gmsm/sm3"
	"github.com/emmansun/gmsm/sm4"
	"github.com/go-json-experiment/json"
	"github.com/klauspost/compress/zstd"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/envelope/bulk"
	"github.com/qifeng-gateway/qifeng/envelope/sse"
	"github.com/qifeng-gateway/qifeng/internal/partner/rendition"
	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
)

// A seal covers bytes, and an agent is left with their meaning. So the bytes are kept in a box whose
// key is a hash of that meaning. Like a digest, it gives nothing to whoever lacks the content.
// It has no tag, since what comes out is held against the seal or the signature.

// A boxKey is used for one plaintext only.
type boxKey [sm4.BlockSize]byte

// keyFor takes a digest that no other box has, and the answer's content key if it has one.
func keyFor(place envelope.Digest, contentKey []byte, m rendition.Message) boxKey {
	sum := sm3.Sum(append(appendKeyStart(nil, place, contentKey), m.Content...))
	return boxKey(sum[:])
}

// appendKeyStart appends what is hashed before the content.
func appendKeyStart(dst []byte, place envelope.Digest, contentKey []byte) []byte {
	dst = append(append(dst, "QIFENG-BOX-v1"...), place[:]...)
	return append(append(dst, byte(len(contentKey))), contentKey...)
}

// packFrom is the size from which a box's content is compressed.
const packFrom = 1 << 10

// These fail only for bad options.
var (
	packer = sync.OnceValue(func() *zstd.Encoder {
		e, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(1<<20))
		return e
	})
	unpacker = sync.OnceValue(func() *zstd.Decoder {
		d, _ := zstd.NewReader(nil, zstd.WithDecoderMaxMemory(maxLine))
		return d
	})
)

func (k boxKey) lock(dst, plaintext []byte) []byte {
	if len(plaintext) >= packFrom || bytes.HasPrefix(plaintext, zstdMagic) {
		plaintext = packer().EncodeAll(plaintext, nil)
	}
	return bulk.AppendCTR(dst, k, plaintext)
}

// open returns noise for the wrong key.
func (k boxKey) open(box []byte) []byte {
	content := bulk.AppendCTR(nil, k, box)
	if bytes.HasPrefix(content, zstdMagic) {
		content, _ = unpacker().DecodeAll(content, nil)
	}
	return content
}

// renditions returns what an agent can have been given for a link's plaintext.
func renditions(form rendition.Form, link *envelope.Link, plaintext []byte) [][]byte {
	if link.Frame == "" {
		return form.Body(link.Head.Status, plaintext)
	}
	return form.Event(sse.Event{Type: jsonscan.Text(jsonscan.Get(link.Record, "event")), Data: plaintext})
}

// lockPayloads leaves out what has no other spelling, since its digest is enough.
func (d *draft) lockPayloads(form rendition.Form, run []envelope.Link) {
	contentKey := run[0].ContentKey()
	for i := range run {
		link := &run[i]
		plaintext := link.Plaintext()
		if len(plaintext) == 0 {
			continue
		}
		for _, given := range renditions(form, link, plaintext) {
			longer, isJSON := form.AppendContent(appendKeyStart(d.parts, link.ChainHash, contentKey), given)
			if isJSON || !bytes.Equal(given, plaintext) {
				d.parts, d.keyInputs, d.locked = longer, append(d.keyInputs, longer[len(d.parts):]), append(d.locked, lockedPayload{i, plaintext})
			}
		}
	}
	d.parts = bulk.AppendSums(d.parts, d.keyInputs)
	keys := d.parts[len(d.parts)-len(d.locked)*sm3.Size:]
	for i, l := range d.locked {
		longer := boxKey(keys[i*sm3.Size:]).lock(d.parts, l.Box)
		d.parts, d.locked[i].Box = longer, longer[len(d.parts):]
	}
}

func lockQuestion(request envelope.Digest, origin Origin, omitted []string) []byte {
	held := origin.Body
	if origin.Asked != nil {
		held = origin.Asked.Body
	}
	m := origin.Form.Read(held)
	if !m.IsJSON() {
		return nil
	}
	lines := slices.DeleteFunc(omitted, func(line string) bool {
		mirrored := origin.Form.Protocol == rendition.MCP && strings.HasPrefix(line, "mcp-param-")
		return !mirrored && (origin.Form.CallID == "" || !strings.HasPrefix(line, "@query:"))
	})
	encoded, _ := json.Marshal(question{origin.Body, lines, origin.Asked}) // a base is ASCII
	return keyFor(request, nil, m).lock(nil, encoded)
}
