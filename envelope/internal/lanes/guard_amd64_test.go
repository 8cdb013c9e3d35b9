//go:build (linux || darwin) && !purego

package lanes

import (
	"bytes"
	"encoding/base64"
	"testing"
)

func TestNothingOutsideATextIsTouched(t *testing.T) {
	in, out := fenced(t), fenced(t)
	first := func(page []byte, size int) []byte { return page[:size:size] }
	last := func(page []byte, size int) []byte { return page[len(page)-size:] }
	key, nonce := last(in, blockSize), last(in, nonceSize)
	for size := range 600 {
		for _, edge := range []func([]byte, int) []byte{first, last} {
			text, associated := edge(in, size), edge(in, size%100)
			for _, kernel := range sm4Kernels {
				g := newGCM(kernel, key)
				sealed := g.Seal(edge(out, size+blockSize)[:0], nonce, text, associated)
				if opened, err := g.Open(sealed[:0], nonce, sealed, associated); err != nil || !bytes.Equal(opened, text) {
					t.Fatalf("kernel %d: %d bytes do not open", kernel, size)
				}
			}
			encoded := edge(out, size/3*4)
			if n := EncodeBase64(encoded, text); string(encoded[:4*n]) != base64.StdEncoding.EncodeToString(text[:3*n]) {
				t.Fatalf("the base64 of %d bytes differs", size)
			}
		}
	}
}
