// Package bulk has vector routines for many short messages, which envelope shares with the rest of Qifeng.
package bulk

import (
	"crypto/cipher"
	"slices"
	"sync"

	"github.com/emmansun/gmsm/sm3"
	"github.com/emmansun/gmsm/sm4"
	"github.com/segmentio/asm/base64"

	"github.com/qifeng-gateway/qifeng/envelope/internal/lanes"
)

var lists = sync.Pool{New: func() any { return new([]lanes.Message) }}

// AppendSums appends the SM3 of each message.
func AppendSums(dst []byte, messages [][]byte) []byte {
	dst = slices.Grow(dst, len(messages)*sm3.Size)
	list := lists.Get().(*[]lanes.Message)
	for _, data := range messages {
		dst = dst[:len(dst)+sm3.Size]
		*list = append(*list, lanes.Message{Data: data, Digest: (*[sm3.Size]byte)(dst[len(dst)-sm3.Size:])})
	}
	lanes.Sum(*list)
	clear(*list)
	*list = (*list)[:0]
	lists.Put(list)
	return dst
}

// AppendBase64 appends the standard encoding of data.
func AppendBase64(dst, data []byte) []byte {
	start, size := len(dst), base64.StdEncoding.EncodedLen(len(data))
	dst = slices.Grow(dst, size)[:start+size]
	triples := lanes.EncodeBase64(dst[start:], data)
	base64.StdEncoding.Encode(dst[start+4*triples:], data[3*triples:])
	return dst
}

// AppendCTR appends text under SM4-CTR with a zero counter, so a key is for one plaintext only.
func AppendCTR(dst []byte, key [sm4.BlockSize]byte, text []byte) []byte {
	start := len(dst)
	dst = slices.Grow(dst, len(text))[:start+len(text)]
	lanes.CTR(dst[start:], text, key)
	return dst
}

// NewGCM returns the SM4-GCM that encrypts answers, with a 12-byte nonce and a 16-byte tag.
func NewGCM(key []byte) (cipher.AEAD, error) { return lanes.NewGCM(key) }
