//go:build !purego

package lanes

import (
	"bytes"
	"crypto/cipher"
	"fmt"
	"testing"

	"github.com/emmansun/gmsm/sm4"
)

func gmsmGCM(key []byte) cipher.AEAD {
	block, _ := sm4.NewCipher(key) // the size is right
	aead, _ := cipher.NewGCM(block)
	return aead
}

// checkGCM holds each kernel against gmsm. The output starts at that offset, and the flipped bit must be refused.
func checkGCM(t *testing.T, key, nonce, plaintext, associated []byte, offset, flip int) {
	t.Helper()
	prefix := make([]byte, offset, offset+len(plaintext)+blockSize)
	want := gmsmGCM(key).Seal(bytes.Clone(prefix), nonce, plaintext, associated)
	for _, kernel := range sm4Kernels {
		g := newGCM(kernel, key)
		fail := func(what string) {
			t.Helper()
			t.Fatalf("kernel %d, %d bytes with %d associated: %s", kernel, len(plaintext), len(associated), what)
		}
		got := g.Seal(prefix, nonce, plaintext, associated)
		if !bytes.Equal(got, want) {
			fail("the ciphertext differs")
		}
		sealed := got[offset:]
		changed := bytes.Join([][]byte{nonce, associated, sealed}, nil)
		changed[flip/8%len(changed)] ^= 1 << (flip % 8)
		if _, err := g.Open(nil, changed[:nonceSize], changed[nonceSize+len(associated):], changed[nonceSize:][:len(associated)]); err == nil {
			fail("a changed bit passes")
		}
		if _, err := g.Open(nil, nonce, sealed[:len(sealed)-1], associated); err == nil {
			fail("a cut ciphertext passes")
		}
		if opened, err := g.Open(sealed[:0], nonce, sealed, associated); err != nil || !bytes.Equal(opened, plaintext) {
			fail("it does not open in place")
		}
	}
}

func TestGCMAtEveryLengthAndAlignment(t *testing.T) {
	data := noise(3 * maxRun)
	for size := range 2*len(keystream{}) + 2*blockSize {
		checkGCM(t, data[size:][:blockSize], data[2*size:][:nonceSize], data[size%61:][:size], data[size%59:][:size%149], size%64, 37*size)
	}
	for offset := range 64 {
		for size := range 2*blockSize + 1 {
			checkGCM(t, data[:blockSize], data[offset:][:nonceSize], data[offset:][:size], data[offset:][:offset], offset, offset*size)
		}
		checkGCM(t, data[:blockSize], data[:nonceSize], data[offset:], data[2*offset:], offset, offset)
	}
	checkGCM(t, data[:blockSize], data[:nonceSize], noise(1<<20+5), nil, 0, 0) // the counter's third byte
}

func FuzzGCM(f *testing.F) {
	f.Add(noise(700), uint16(86), byte(0), byte(0), uint16(0))
	f.Fuzz(func(t *testing.T, data []byte, associated uint16, skip, offset byte, flip uint16) {
		if data = data[min(int(skip%64), len(data)):]; len(data) < blockSize+nonceSize {
			return
		}
		key, nonce, rest := data[:blockSize], data[blockSize:][:nonceSize], data[blockSize+nonceSize:]
		split := min(int(associated), len(rest))
		checkGCM(t, key, nonce, rest[split:], rest[:split], int(offset%64), int(flip))
	})
}

func BenchmarkGCM(b *testing.B) {
	for _, size := range []int{300, 40 << 10} {
		data, sealed := noise(size), make([]byte, size+blockSize)
		run := func(name string, aead cipher.AEAD) {
			b.Run(fmt.Sprintf("%dB/%s", size, name), func(b *testing.B) {
				b.SetBytes(int64(size))
				for b.Loop() {
					aead.Seal(sealed[:0], data[:nonceSize], data, data[:86])
				}
			})
		}
		run("gmsm", gmsmGCM(data[:blockSize]))
		for _, kernel := range sm4Kernels {
			run(map[sm4Kernel]string{withGFNI: "GFNI", withAESNI: "AES-NI"}[kernel], newGCM(kernel, data[:blockSize]))
		}
	}
}
