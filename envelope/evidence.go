package envelope

import (
	"bytes"
	"encoding/hex"

	"github.com/qifeng-gateway/qifeng/envelope/sse"
)

// A Link is one step of an answer's hash chain, as a Verifier's Witness sees
// it: a frame of a stream, or a whole response.
type Link struct {
	// Verified says that a good seal covers the link. Otherwise it is a mere claim.
	Verified bool
	Head     *Head
	// Frame is the frame's type, and empty for a whole response.
	Frame string
	// Record is the head, meta or summary. Seal is a record too, or "{}".
	Record, Seal []byte
	// Payload is an event's lines or a body, as they came.
	Payload []byte
	// PayloadDigest is nil for a frame that has no payload.
	PayloadDigest *Digest
	C0, ChainHash Digest

	seq       uint64 // 0 for a body
	encrypted bool
	key       *contentKey // or nil
}

// AppendFrame appends a link of a stream in wire form, if asked with its
// payload replaced by the digest.
func (l *Link) AppendFrame(dst []byte, redact bool) []byte {
	frame, payload := l.Frame, l.Payload
	if redact && l.PayloadDigest != nil {
		frame, payload = frameRedacted, hex.AppendEncode(make([]byte, 0, 2*len(Digest{})), l.PayloadDigest[:])
	}
	dst = sse.AppendData(append(append(append(dst, "event: "...), frame...), '\n'), l.Record)
	if l.PayloadDigest != nil {
		dst = sse.AppendData(dst, payload)
	}
	return append(sse.AppendData(dst, l.Seal), '\n')
}

// Matches reports whether a seal covers this plaintext here, redacted or not.
// Ciphertext matches nothing unless the Verifier had its key.
func (l *Link) Matches(plaintext []byte) bool {
	if !l.Verified || l.PayloadDigest == nil || l.encrypted && l.key == nil {
		return false
	}
	if l.encrypted {
		var meta []byte
		if l.seq > 0 {
			meta = l.Record
		}
		plaintext = l.key.encrypt(nil, plaintext, l.seq, l.C0, meta)
	}
	return sum(plaintext) == *l.PayloadDigest
}

// Plaintext returns what a seal covers here. It is nil if that is redacted, or is
// ciphertext which the Verifier's key, if it had one, does not open.
func (l *Link) Plaintext() []byte {
	switch {
	case !l.Verified || l.Frame == frameRedacted || l.encrypted && l.key == nil:
		return nil
	case !l.encrypted:
		return l.Payload
	}
	ciphertext, meta := l.Payload, []byte(nil)
	if l.seq > 0 {
		ciphertext, _ = decodeBase64(nil, l.Payload) // it has been hashed, so it decodes
		meta = l.Record
	}
	plaintext, _ := l.key.decrypt(nil, ciphertext, l.seq, l.C0, meta)
	return plaintext
}

// ContentKey returns the K that opens this answer and no other, or nil if the
// Verifier had none.
func (l *Link) ContentKey() []byte {
	if l.key == nil {
		return nil
	}
	return bytes.Clone(l.key.k)
}

// Statement returns what the link's seal claims to have signed, and the
// signature. It returns nil if there is no seal, or none whose path fits.
func (l *Link) Statement() ([]byte, Signature) {
	s, err := parseSeal(l.Seal, nil)
	if err == nil {
		s.findRoot()
	}
	if !s.fits {
		return nil, Signature{}
	}
	return s.message(), s.signature
}

// A transcript has copies of the frames since the last seal, which the Witness may keep.
type transcript struct {
	links []Link
	room  []byte // for their bytes
	// A run is given room for as much as the one before had, which is mostly all that it needs.
	bytes, lastBytes, lastLinks int
}

func (t *transcript) keep(part []byte) []byte {
	if part == nil {
		return nil
	} else if len(part) > len(t.room) {
		t.room = make([]byte, max(len(part), t.lastBytes-t.bytes, t.bytes/2))
	}
	kept := t.room[:copy(t.room, part):len(part)]
	t.room, t.bytes = t.room[len(part):], t.bytes+len(part)
	return kept
}

// take leaves no buffer with a quiet stream.
func (t *transcript) take() []Link {
	run := t.links
	*t = transcript{lastBytes: min(t.bytes, 256<<10), lastLinks: len(run)}
	return run
}

// noteLink keeps a copy of a frame that has passed its own checks.
func (s *StreamReader) noteLink(frameType string, record, payload, seal []byte) {
	t := &s.transcript
	if t.links == nil {
		t.links = make([]Link, 0, t.lastLinks)
	}
	t.links = append(t.links, Link{
		Head: s.head, Frame: frameType, C0: s.chain.c0, ChainHash: s.chain.last,
		Record: t.keep(record), Payload: t.keep(payload), Seal: t.keep(seal),
	})
}

// complete adds to the latest links what is known of events only once they have joined the chain.
func (t *transcript) complete(b *backlog) {
	links, digests := t.links[len(t.links)-len(b.links):], make([]Digest, len(b.links))
	for i := range links {
		l, e := &links[i], &b.held[i]
		digests[i] = *e.link.payload()
		l.ChainHash, l.PayloadDigest, l.seq, l.encrypted = *b.links[i].Digest, &digests[i], e.seq, e.Encrypted
	}
}

// showLinks hands the Witness the frames since the last seal.
func (s *StreamReader) showLinks(verified bool) error {
	run := s.transcript.take()
	if len(run) == 0 {
		return nil
	}
	for i := range run {
		run[i].Verified, run[i].key = verified, s.key
	}
	return s.verifier.Witness(run)
}
