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

// noteLink keeps a copy of a frame that has passed its own checks.
func (s *StreamReader) noteLink(frameType, record, payload, seal []byte) {
	s.links = append(s.links, Link{
		Head: s.head, Frame: string(frameType), C0: s.chain.c0, ChainHash: s.chain.last,
		Record: bytes.Clone(record), Payload: bytes.Clone(payload), Seal: bytes.Clone(seal),
	})
}

// complete adds what is known of an event only once it has joined the chain.
func (l *Link) complete(e *heldEvent, chainHash Digest) {
	l.ChainHash, l.PayloadDigest, l.seq, l.encrypted = chainHash, new(Digest(*e.link.payload())), e.seq, e.Encrypted
}

// showLinks hands the Witness the frames since the last seal.
func (s *StreamReader) showLinks(verified bool) error {
	run := s.links
	if s.links = nil; len(run) == 0 {
		return nil
	}
	for i := range run {
		run[i].Verified, run[i].key = verified, s.key
	}
	return s.verifier.Witness(run)
}
