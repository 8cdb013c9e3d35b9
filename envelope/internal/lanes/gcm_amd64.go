//go:build !purego

package lanes

import (
	"crypto/cipher"
	"crypto/subtle"
	"encoding/binary"
	"errors"
	"math/bits"
	"slices"

	"github.com/emmansun/gmsm/sm4"
)

const (
	blockSize = sm4.BlockSize
	nonceSize = 12
	// maxMessage is where the 32-bit counter would wrap.
	maxMessage = (1<<32 - 2) * blockSize
)

// An sm4Kernel is named by how many counter blocks it encrypts at once.
type sm4Kernel int

const (
	withGFNI  sm4Kernel = 32
	withAESNI sm4Kernel = 24
)

// ownGCM returns nil if this processor has no kernel.
func ownGCM(key *[blockSize]byte) cipher.AEAD {
	if len(sm4Kernels) == 0 {
		return nil
	}
	return newGCM(sm4Kernels[0], key[:])
}

// ownCTR does nothing, and says so, if this processor has no kernel.
func ownCTR(dst, src []byte, key *[blockSize]byte) bool {
	if len(sm4Kernels) == 0 {
		return false
	}
	g := gcm{kernel: sm4Kernels[0], roundKeys: expandKey(key[:])}
	var stream keystream
	for done := 0; done < len(src); {
		done += subtle.XORBytes(dst[done:], src[done:], g.encryptCounters(&stream, new([nonceSize]byte), uint32(done/blockSize)))
	}
	return true
}

// A gcm is made for short messages, whose blocks all go through the rounds
// together. No branch and no address depends on the key or the text.
type gcm struct {
	kernel    sm4Kernel
	roundKeys [32]uint32
	powers    [8]element // of the hash key, falling to the first
}

// An element of GHASH's field is held with its bytes reversed, low half first,
// and multiplied as in POLYVAL (RFC 8452, appendix A).
type element [2]uint64

// A keystream has room for one call of either kernel.
type keystream [withGFNI * blockSize]byte

func newGCM(kernel sm4Kernel, key []byte) *gcm {
	g := &gcm{kernel: kernel, roundKeys: expandKey(key)}
	var stream keystream
	h := g.encryptCounters(&stream, new([nonceSize]byte), 0)
	high, low := binary.BigEndian.Uint64(h), binary.BigEndian.Uint64(h[8:])
	carry := -(high >> 63)
	power := element{low<<1 ^ carry&1, (high<<1 | low>>63) ^ carry&(0xc2<<56)} // times x
	for i := range slices.Backward(g.powers[:]) {
		g.powers[i] = power
		g.absorb(&power, make([]byte, blockSize))
	}
	return g
}

// expandKey follows GB/T 32907 section 7.3. The kernels take round keys that have entered the S-box.
func expandKey(key []byte) (roundKeys [32]uint32) {
	k := [4]uint32{0xa3b1bac6, 0x56aa3350, 0x677d9197, 0xb27022dc}
	for i := range k {
		k[i] ^= binary.BigEndian.Uint32(key[4*i:])
	}
	for i := range roundKeys {
		n := byte(28 * i)
		_, t := substitute(k[1] ^ k[2] ^ k[3] ^ binary.BigEndian.Uint32([]byte{n, n + 7, n + 14, n + 21}))
		k = [4]uint32{k[1], k[2], k[3], k[0] ^ t ^ bits.RotateLeft32(t, 13) ^ bits.RotateLeft32(t, 23)}
		roundKeys[i], _ = substitute(k[3])
	}
	return roundKeys
}

func (*gcm) NonceSize() int { return nonceSize }
func (*gcm) Overhead() int  { return blockSize }

func (g *gcm) Seal(dst, nonce, plaintext, associated []byte) []byte {
	if len(nonce) != nonceSize || uint64(len(plaintext)) > maxMessage {
		panic("lanes: a nonce or message of the wrong size for GCM")
	}
	start, end := len(dst), len(dst)+len(plaintext)
	dst = slices.Grow(dst, len(plaintext)+blockSize)[:end]
	var stream keystream
	first := g.encryptCounters(&stream, (*[nonceSize]byte)(nonce), 1)
	mask := [blockSize]byte(first)
	g.xor(dst[start:], plaintext, first[blockSize:], &stream, nonce)
	tag := g.tag(&mask, associated, dst[start:])
	return append(dst, tag[:]...)
}

var errOpen = errors.New("lanes: message authentication failed")

// Open writes nothing unless the tag is right.
func (g *gcm) Open(dst, nonce, sealed, associated []byte) ([]byte, error) {
	if len(nonce) != nonceSize {
		panic("lanes: a nonce of the wrong size for GCM")
	}
	size := len(sealed) - blockSize
	if size < 0 || uint64(size) > maxMessage {
		return nil, errOpen
	}
	var stream keystream
	first := g.encryptCounters(&stream, (*[nonceSize]byte)(nonce), 1)
	if tag := g.tag((*[blockSize]byte)(first), associated, sealed[:size]); subtle.ConstantTimeCompare(tag[:], sealed[size:]) != 1 {
		return nil, errOpen
	}
	start := len(dst)
	dst = slices.Grow(dst, size)[:start+size]
	g.xor(dst[start:], sealed[:size], first[blockSize:], &stream, nonce)
	return dst, nil
}

// xor uses up the keystream that is at hand, which began at counter 1, and then makes more.
func (g *gcm) xor(dst, src, atHand []byte, stream *keystream, nonce []byte) {
	done := subtle.XORBytes(dst, src, atHand)
	for done < len(src) {
		done += subtle.XORBytes(dst[done:], src[done:], g.encryptCounters(stream, (*[nonceSize]byte)(nonce), uint32(2+done/blockSize)))
	}
}

func (g *gcm) tag(mask *[blockSize]byte, associated, ciphertext []byte) (tag [blockSize]byte) {
	var sum element
	var ends [3 * blockSize]byte // of both parts, padded, and their lengths
	associatedEnd, ciphertextEnd := len(associated)%blockSize, len(ciphertext)%blockSize
	copy(ends[:], associated[len(associated)-associatedEnd:])
	copy(ends[blockSize:], ciphertext[len(ciphertext)-ciphertextEnd:])
	binary.BigEndian.PutUint64(ends[2*blockSize:], 8*uint64(len(associated)))
	binary.BigEndian.PutUint64(ends[2*blockSize+8:], 8*uint64(len(ciphertext)))

	if g.absorb(&sum, associated); associatedEnd > 0 {
		g.absorb(&sum, ends[:blockSize])
	}
	if g.absorb(&sum, ciphertext); ciphertextEnd > 0 {
		g.absorb(&sum, ends[blockSize:])
	} else {
		g.absorb(&sum, ends[2*blockSize:])
	}
	binary.BigEndian.PutUint64(tag[:], sum[1]^binary.BigEndian.Uint64(mask[:]))
	binary.BigEndian.PutUint64(tag[8:], sum[0]^binary.BigEndian.Uint64(mask[8:]))
	return tag
}

// absorb adds the whole blocks of data to a GHASH.
func (g *gcm) absorb(sum *element, data []byte) {
	for len(data) >= blockSize {
		count := min(len(data), maxRun) / blockSize
		ghash(sum, &g.powers, &data[0], count)
		data = data[count*blockSize:]
	}
}

// encryptCounters returns the encryptions of the nonce with counters from first on.
func (g *gcm) encryptCounters(stream *keystream, nonce *[nonceSize]byte, first uint32) []byte {
	if g.kernel == withGFNI {
		countersGFNI(stream, &g.roundKeys, nonce, first)
	} else {
		countersAESNI(stream, &g.roundKeys, nonce, first)
	}
	return stream[:g.kernel*blockSize]
}
