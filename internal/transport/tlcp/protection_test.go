package tlcp

import (
	"bytes"
	"crypto/cipher"
	"hash"
	"slices"
	"testing"

	"github.com/emmansun/gmsm/sm3"
	"github.com/emmansun/gmsm/sm4"
)

func testCBC() *cbc {
	return newCBC(make([]byte, sm4.BlockSize), make([]byte, sm3.Size), seeded("")).(*cbc)
}

// padded returns a first record's text before encryption, with any length of padding.
func padded(plaintext []byte, padding int) []byte {
	return append(testCBC().appendMAC(bytes.Clone(plaintext), 0, recordData, plaintext), bytes.Repeat([]byte{byte(padding - 1)}, padding)...)
}

func encrypted(text []byte) []byte {
	body := make([]byte, sm4.BlockSize+len(text))
	cipher.NewCBCEncrypter(testCBC().block, body[:sm4.BlockSize]).CryptBlocks(body[sm4.BlockSize:], text)
	return body
}

// opened returns a connection just after its handshake, which receives these bytes and sends in clear.
func opened(p protection, input []byte) (*Conn, *tape) {
	wire := playing(input)
	conn := Server(wire, nil)
	conn.in.protect(p)
	conn.established.Store(true)
	return conn, wire
}

func TestABadMACAndBadPaddingAreNotToldApart(t *testing.T) {
	t.Parallel()
	plaintext := randomBytes(16)
	text := padded(plaintext, 32)
	bodies := [][]byte{nil, encrypted(text)[:47], encrypted(text[:32]), encrypted(text)[:len(text)+15], encrypted(bytes.Repeat([]byte{255}, 48))}
	for at := range text { // the plaintext, the MAC, the padding and its length
		changed := bytes.Clone(text)
		changed[at] ^= 1
		bodies = append(bodies, encrypted(changed))
	}
	for i, body := range bodies {
		conn, wire := opened(testCBC(), record(recordData, body...))
		if _, err := conn.Read(make([]byte, 64)); !says(err, "tlcp: a record cannot be decrypted") || !bytes.Equal(wire.sent, record(recordAlert, levelFatal, byte(alertBadRecordMAC))) {
			t.Errorf("record %d: got %v, and sent %x", i, err, wire.sent)
		}
	}
}

// counted counts the blocks that SM3 compresses.
type counted struct {
	hash.Hash
	written int
	blocks  *int
}

func (c *counted) Reset() { c.written = 0; c.Hash.Reset() }

func (c *counted) Write(p []byte) (int, error) {
	*c.blocks += (c.written%sm3.BlockSize + len(p)) / sm3.BlockSize
	c.written += len(p)
	return c.Hash.Write(p)
}

func (c *counted) Sum(dst []byte) []byte {
	if *c.blocks++; c.written%sm3.BlockSize >= sm3.BlockSize-8 { // no room for the length
		*c.blocks++
	}
	return c.Hash.Sum(dst)
}

func TestCBCHashesAsMuchWhateverThePadding(t *testing.T) {
	t.Parallel()
	for _, room := range []int{256, 272, 288, 304} {
		var counts []int
		for padding := 1; padding <= maxPadding; padding++ {
			plaintext := make([]byte, room-padding)
			for _, wrong := range []byte{0, 1} {
				c, blocks, text := testCBC(), 0, padded(plaintext, padding)
				c.mac, c.decoy = &counted{Hash: c.mac, blocks: &blocks}, &counted{Hash: c.decoy, blocks: &blocks}
				text[len(text)-padding] ^= wrong
				if got, ok := c.open(0, recordData, encrypted(text)); ok != (wrong == 0) || ok && !bytes.Equal(got, plaintext) {
					t.Fatalf("with %d bytes of padding, got %v", padding, ok)
				}
				counts = append(counts, blocks)
			}
		}
		if slices.Min(counts) != slices.Max(counts) {
			t.Errorf("records of one size took from %d to %d blocks", slices.Min(counts), slices.Max(counts))
		}
	}
}
