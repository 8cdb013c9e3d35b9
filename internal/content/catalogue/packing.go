package catalogue

import (
	"crypto/sha256"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"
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
	unpacked, _ = lru.New[*block, []byte](keptUnpacked)
)

func plainText(definition []byte) text {
	return text{sha256.Sum256(definition), &block{plain: definition}, 0, uint32(len(definition))}
}

// bytes returns what must not be changed.
func (t *text) bytes() []byte {
	plain := t.in.plain
	if plain == nil {
		plain = t.in.unpack()
	}
	return plain[t.from:t.to:t.to]
}

// reader returns bytes as a function that holds only the block, and so not the pin that the text is part of.
func (t *text) reader() func() []byte {
	in, from, to := t.in, t.from, t.to
	return func() []byte { return (&text{in: in, from: from, to: to}).bytes() }
}

func (b *block) unpack() []byte {
	plain, atHand := unpacked.Get(b)
	if atHand {
		return plain
	}
	plain, err := decoder().DecodeAll(b.packed, nil)
	if err != nil { // this process packed it
		panic(err)
	}
	if len(plain) <= 4*blockSize {
		unpacked.Add(b, plain)
	}
	return plain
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
