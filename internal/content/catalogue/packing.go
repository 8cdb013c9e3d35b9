package catalogue

import (
	"bytes"
	"crypto/sha256"
	"slices"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"github.com/klauspost/compress/zstd"
)

const (
	// blockSize is enough for neighbouring definitions to share their wording, and little to unpack for one of them.
	blockSize = 16 << 10
	// keptUnpacked is how many blocks are at hand, which is all those of a usual catalogue.
	keptUnpacked = 512
)

// A fingerprint tells texts apart within this process. It is never stored or shown.
type fingerprint = [sha256.Size]byte

// A text is a definition. Most of a large catalogue is seldom read, so those that are held for long are compressed.
type text struct {
	print    fingerprint
	in       *block
	from, to uint32
}

// A block has the texts of one packer, either as they are or packed.
type block struct{ plain, packed []byte }

// The options are constant, so these cannot fail.
var (
	encoder = sync.OnceValue(func() *zstd.Encoder {
		e, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(4*blockSize))
		return e
	})
	decoder = sync.OnceValue(func() *zstd.Decoder {
		d, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(0))
		return d
	})
	atHand, _ = simplelru.NewLRU[*block, []byte](keptUnpacked, nil)
)

// unpacking guards atHand and the bytes in it, since a block that is dropped leaves its memory to the next.
var unpacking struct {
	sync.Mutex
	spare []byte
}

func plainText(definition []byte) text {
	return text{sha256.Sum256(definition), &block{plain: definition}, 0, uint32(len(definition))}
}

// bytes returns what must not be changed.
func (t *text) bytes() []byte {
	if t.in.plain != nil {
		return t.in.plain[t.from:t.to:t.to]
	}
	return t.in.unpack(t.from, t.to)
}

// reader returns bytes as a function that holds only the block, and so not the pin that the text is part of.
func (t *text) reader() func() []byte {
	in, from, to := t.in, t.from, t.to
	return func() []byte { return (&text{in: in, from: from, to: to}).bytes() }
}

// unpack returns a copy of a part of the block.
func (b *block) unpack(from, to uint32) []byte {
	unpacking.Lock()
	if plain, ok := atHand.Get(b); ok {
		defer unpacking.Unlock()
		return bytes.Clone(plain[from:to])
	}
	room := unpacking.spare
	unpacking.spare = nil
	unpacking.Unlock()

	plain, err := decoder().DecodeAll(b.packed, slices.Grow(room[:0], blockSize))
	if err != nil { // this process packed it
		panic(err)
	} else if len(plain) > 4*blockSize {
		return plain[from:to:to]
	}
	unpacking.Lock()
	defer unpacking.Unlock()
	if atHand.Len() == keptUnpacked {
		_, unpacking.spare, _ = atHand.RemoveOldest()
	}
	atHand.Add(b, plain)
	return bytes.Clone(plain[from:to])
}

// A packer makes texts, which can be read once it is flushed.
type packer struct {
	open           *block
	plain, scratch []byte
}

func (p *packer) add(definition []byte) text {
	if len(p.plain)+len(definition) > blockSize {
		p.flush()
	}
	if p.open == nil {
		p.open = new(block)
	}
	from := len(p.plain)
	p.plain = append(p.plain, definition...)
	return text{sha256.Sum256(definition), p.open, uint32(from), uint32(len(p.plain))}
}

func (p *packer) flush() {
	if p.open != nil {
		p.scratch = encoder().EncodeAll(p.plain, p.scratch[:0])
		p.open.packed = append([]byte(nil), p.scratch...)
		p.open, p.plain = nil, p.plain[:0]
	}
}
