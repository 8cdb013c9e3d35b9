package bulk

import (
	"bytes"
	"crypto/cipher"
	"math/rand/v2"
	"testing"

	"github.com/emmansun/gmsm/sm3"
	"github.com/emmansun/gmsm/sm4"
)

func TestAllAgreesWithGmsm(t *testing.T) {
	random, sums := rand.NewChaCha8([32]byte{}), []byte("before")
	var messages [][]byte
	for size := 0; size < 1<<17; size += 1 + size/100 {
		text, key := make([]byte, size), [sm4.BlockSize]byte{}
		_, _ = random.Read(text)
		_, _ = random.Read(key[:])
		sum := sm3.Sum(text)
		messages, sums = append(messages, text), append(sums, sum[:]...)

		block, _ := sm4.NewCipher(key[:])
		want := append([]byte("before"), text...)
		cipher.NewCTR(block, make([]byte, sm4.BlockSize)).XORKeyStream(want[len("before"):], text)
		if !bytes.Equal(AppendCTR([]byte("before"), key, text), want) {
			t.Fatalf("%d bytes are encrypted otherwise", size)
		}
	}
	if !bytes.Equal(AppendSums([]byte("before"), messages), sums) {
		t.Error("the digests differ")
	}
}
