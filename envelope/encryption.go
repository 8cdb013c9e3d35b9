package envelope

import (
	"crypto"
	"crypto/cipher"
	"crypto/rand"
	"encoding/binary"

	"github.com/emmansun/gmsm/sm2"
	"github.com/emmansun/gmsm/sm4"

	"github.com/qifeng-gateway/qifeng/envelope/internal/lanes"
)

const tagSize = 16

// encryption is the head's member of that name.
type encryption struct {
	commitment Digest
	keyID      KeyID
	wrappedKey [113]byte
}

// A contentKey is the K of one answer. It is not safe for concurrent use.
type contentKey struct {
	k    []byte
	aead cipher.AEAD
	// Scratch space, kept here so that an event allocates nothing.
	nonce      [12]byte
	associated []byte
}

func newContentKey(recipient *PublicKey, responseID [16]byte) (*contentKey, *encryption, error) {
	k := make([]byte, sm4.BlockSize)
	_, _ = rand.Read(k) // never fails
	wrapped, err := sm2.Encrypt(rand.Reader, recipient.point, k, sm2.NewPlainEncrypterOpts(sm2.MarshalUncompressed, sm2.C1C3C2))
	if err != nil {
		return nil, nil, err
	}
	key, err := expandKey(k)
	return key, &encryption{hash(domainKey, responseID[:], k), recipient.id, [113]byte(wrapped)}, err
}

// unwrap recovers K. The head must have been verified.
func (h *Head) unwrap(decrypter crypto.Decrypter) (*contentKey, error) {
	decrypter, err := decrypterOf(h.encryption.keyID, decrypter)
	if err != nil {
		return nil, err
	}
	k, err := decrypter.Decrypt(rand.Reader, h.encryption.wrappedKey[:], sm2.NewPlainDecrypterOpts(sm2.C1C3C2))
	if err != nil {
		return nil, fail(ErrDecryption, "unwrapping the content key: %s", err.Error()) // a device's io.EOF is not ours
	}
	return h.commitsTo(k)
}

// commitsTo returns k if it is this answer's K.
func (h *Head) commitsTo(k []byte) (*contentKey, error) {
	if hash(domainKey, h.responseID[:], k) != h.encryption.commitment {
		return nil, fail(ErrDecryption, "the content key does not match its commitment")
	}
	return expandKey(k)
}

func expandKey(k []byte) (*contentKey, error) {
	aead, err := lanes.NewGCM(k)
	if err != nil {
		return nil, fail(ErrDecryption, "%w", err)
	}
	return &contentKey{k: k, aead: aead}, nil
}

// bind sets the nonce and associated data of event seq, or with 0 and no meta,
// those of a whole body.
func (k *contentKey) bind(seq uint64, c0 Digest, meta []byte) {
	binary.BigEndian.PutUint64(k.nonce[4:], seq)
	k.associated = append(append(k.associated[:0], c0[:]...), meta...)
}

func (k *contentKey) encrypt(dst, plaintext []byte, seq uint64, c0 Digest, meta []byte) []byte {
	k.bind(seq, c0, meta)
	return k.aead.Seal(dst, k.nonce[:], plaintext, k.associated)
}

func (k *contentKey) decrypt(dst, ciphertext []byte, seq uint64, c0 Digest, meta []byte) ([]byte, error) {
	k.bind(seq, c0, meta)
	plaintext, err := k.aead.Open(dst, k.nonce[:], ciphertext, k.associated)
	if err != nil {
		return nil, fail(ErrDecryption, "the ciphertext does not open under the content key")
	}
	return plaintext, nil
}
