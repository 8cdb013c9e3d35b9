package tlcp

import (
	"crypto/cipher"
	"crypto/hmac"
	"crypto/subtle"
	"encoding/binary"
	"hash"
	"io"
	"slices"

	"github.com/emmansun/gmsm/sm3"
	"github.com/emmansun/gmsm/sm4"

	"github.com/qifeng-gateway/qifeng/envelope/bulk"
)

// A protection encrypts and authenticates the records of one direction.
type protection interface {
	// seal appends a record's body to dst.
	seal(dst []byte, seq uint64, kind byte, plaintext []byte) ([]byte, error)
	// open decrypts a record's body in place. It does not say why it failed.
	open(seq uint64, kind byte, body []byte) (plaintext []byte, ok bool)
}

// A pseudoHeader is what is authenticated beside a record's plaintext.
type pseudoHeader [13]byte

func (h *pseudoHeader) of(seq uint64, kind byte, length int) []byte {
	return appendHeader(binary.BigEndian.AppendUint64(h[:0], seq), kind, length)
}

const (
	saltSize     = 4 // of a GCM nonce, from the key block
	explicitSize = 8 // the rest of it, in the record
)

type gcm struct {
	aead   cipher.AEAD
	nonce  [saltSize + explicitSize]byte
	header pseudoHeader
}

func newGCM(key, salt []byte) protection {
	g := new(gcm)
	g.aead, _ = bulk.NewGCM(key) // the size is fixed
	copy(g.nonce[:], salt)
	return g
}

func (g *gcm) seal(dst []byte, seq uint64, kind byte, plaintext []byte) ([]byte, error) {
	binary.BigEndian.PutUint64(g.nonce[saltSize:], seq)
	return g.aead.Seal(append(dst, g.nonce[saltSize:]...), g.nonce[:], plaintext, g.header.of(seq, kind, len(plaintext))), nil
}

func (g *gcm) open(seq uint64, kind byte, body []byte) ([]byte, bool) {
	length := len(body) - explicitSize - g.aead.Overhead()
	if length < 0 {
		return nil, false
	}
	sealed := body[copy(g.nonce[saltSize:], body):]
	plaintext, err := g.aead.Open(sealed[:0], g.nonce[:], sealed, g.header.of(seq, kind, length))
	return plaintext, err == nil
}

// maxPadding counts the byte that gives the padding's length.
const maxPadding = 256

// A cbc record is an IV, and then the encryption of the plaintext, its MAC and padding.
type cbc struct {
	block      cipher.Block
	mac, decoy hash.Hash
	rand       io.Reader
	header     pseudoHeader
}

func newCBC(key, macKey []byte, rand io.Reader) protection {
	block, _ := sm4.NewCipher(key) // the size is fixed
	return &cbc{block: block, mac: hmac.New(sm3.New, macKey), decoy: sm3.New(), rand: rand}
}

func (c *cbc) appendMAC(dst []byte, seq uint64, kind byte, plaintext []byte) []byte {
	c.mac.Reset()
	c.mac.Write(c.header.of(seq, kind, len(plaintext)))
	c.mac.Write(plaintext)
	return c.mac.Sum(dst)
}

func (c *cbc) seal(dst []byte, seq uint64, kind byte, plaintext []byte) ([]byte, error) {
	start := len(dst) + sm4.BlockSize
	dst = slices.Grow(dst, sm4.BlockSize)[:start]
	if _, err := io.ReadFull(c.rand, dst[start-sm4.BlockSize:]); err != nil {
		return nil, err
	}
	dst = c.appendMAC(append(dst, plaintext...), seq, kind, plaintext)
	padding := sm4.BlockSize - len(plaintext)%sm4.BlockSize
	for range padding {
		dst = append(dst, byte(padding-1))
	}
	cipher.NewCBCEncrypter(c.block, dst[start-sm4.BlockSize:start]).CryptBlocks(dst[start:], dst[start:])
	return dst, nil
}

// open does the same work whatever the padding is, since its length is a secret until the MAC is known to be right.
func (c *cbc) open(seq uint64, kind byte, body []byte) ([]byte, bool) {
	if len(body)%sm4.BlockSize != 0 || len(body) <= sm4.BlockSize+sm3.Size {
		return nil, false
	}
	iv, text := body[:sm4.BlockSize], body[sm4.BlockSize:]
	cipher.NewCBCDecrypter(c.block, iv).CryptBlocks(text, text)

	room := len(text) - sm3.Size // for plaintext and padding
	last := text[len(text)-1]
	padding := int(last) + 1
	good := subtle.ConstantTimeLessOrEq(padding, room)
	for i := 1; i <= min(maxPadding, room); i++ {
		good &= subtle.ConstantTimeByteEq(text[len(text)-i], last) | subtle.ConstantTimeLessOrEq(padding+1, i)
	}
	length := room - subtle.ConstantTimeSelect(good, padding, 1)

	var theirs [sm3.Size]byte
	for at := max(0, room-maxPadding); at < room; at++ {
		subtle.ConstantTimeCopy(subtle.ConstantTimeEq(int32(at), int32(length)), theirs[:], text[at:at+sm3.Size])
	}
	good &= subtle.ConstantTimeCompare(theirs[:], c.appendMAC(nil, seq, kind, text[:length]))

	// The decoy hashes the blocks that the padding has spared the MAC, and one more, so that it always runs.
	c.decoy.Reset()
	c.decoy.Write(decoyBlocks[:(1+macBlocks(room)-macBlocks(length))*sm3.BlockSize])
	return text[:length], good == 1
}

var decoyBlocks [maxPadding + 2*sm3.BlockSize]byte

// macBlocks is how many blocks SM3 compresses for a plaintext, with its own padding of at least 9 bytes.
func macBlocks(length int) int {
	return (len(pseudoHeader{}) + length + 9 + sm3.BlockSize - 1) / sm3.BlockSize
}
