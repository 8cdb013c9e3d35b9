package hsmpool

import (
	"bytes"
	"crypto"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync/atomic"

	"github.com/emmansun/gmsm/sm2"

	"github.com/qifeng-gateway/qifeng/envelope"
)

// The inputs of a device that decrypts. C1 is the uncompressed point, with its leading 04.
const (
	C1C3C2 Input = "c1c3c2"
	C1C2C3 Input = "c1c2c3"
	ASN1   Input = "asn1" // GM/T 0009's SM2Cipher, in DER
)

const (
	pointSize = 65
	// c2At is where the encrypted data begins in C1C3C2, after the point and the hash.
	c2At = pointSize + 32
)

// A DecryptingSession is a Session whose key can decrypt.
type DecryptingSession interface {
	Session
	// Decrypt takes a ciphertext as its Form's Input says. It wraps ErrCiphertext if the device says that this is a bad one.
	Decrypt(input []byte) ([]byte, error)
}

// A Decrypter is a crypto.Decrypter over one or more devices, which it tends as a Pool does.
type Decrypter struct{ pool *Pool }

// OpenDecrypter is OpenPool for an encryption key. It never asks a device to sign.
func OpenDecrypter(key *envelope.PublicKey, options PoolOptions, members ...Member) (*Decrypter, error) {
	for _, m := range members {
		if m.Sessions < 1 || !slices.Contains([]Input{C1C3C2, C1C2C3, ASN1}, m.Form.Input) {
			return nil, fmt.Errorf("device %s needs sessions, and a form of ciphertext as its input", m.Name)
		}
	}
	pool, err := settlePool(key, Form.testDecryption, options, members)
	if err != nil {
		return nil, err
	}
	return &Decrypter{pool}, nil
}

// Close lets go of the devices.
func (d *Decrypter) Close() { d.pool.Close() }

// Public implements crypto.Decrypter.
func (d *Decrypter) Public() crypto.PublicKey { return d.pool.key.Point() }

// Decrypt takes C1C3C2, as the profile has it, whatever the options say. Anyone may have chosen the
// ciphertext: a bad one gets ErrCiphertext at once, and counts against no device.
func (d *Decrypter) Decrypt(_ io.Reader, ciphertext []byte, _ crypto.DecrypterOpts) ([]byte, error) {
	if len(ciphertext) <= c2At || ciphertext[0] != 4 {
		return nil, fmt.Errorf("%w: it is not an SM2 ciphertext in C1C3C2 form", ErrCiphertext)
	} else if _, err := sm2.ParseUncompressedPublicKey(ciphertext[:pointSize]); err != nil { // a careless device would leak its key
		return nil, fmt.Errorf("%w: its point is not on the curve", ErrCiphertext)
	}
	var suspect atomic.Bool // of all the calls for this ciphertext
	plaintext, err := d.pool.persist(func(c *call, input []byte) ([]byte, error) { return c.decrypt(input, &suspect) }, ciphertext)
	if err == nil && len(plaintext) == 0 {
		return nil, ErrCiphertext
	}
	return plaintext, err
}

// decryptOrRefuse returns nothing, and no error, for a bad ciphertext. Not every device names that case: some report a
// fault of their own, or drop the session. So a ciphertext that has failed once is suspect. It gets one more try, on a
// session that has just passed its self-test, and a failure there is taken to be its own.
func (f Form) decryptOrRefuse(session Session, key *envelope.PublicKey, ciphertext []byte, suspect *atomic.Bool) ([]byte, error) {
	if !suspect.Load() {
		switch plaintext, err := f.decrypt(session, ciphertext); {
		case err == nil:
			return plaintext, nil
		case errors.Is(err, ErrCiphertext):
			return nil, nil
		case isAboutPIN(err): // a test could try it again
			return nil, err
		}
		suspect.Store(true)
	}
	if err := f.testDecryption(session, key); isAboutPIN(err) {
		return nil, err
	} else if err != nil { // not wrapped, so that only the session is lost; its replacement shows whether the device is
		return nil, errors.New(err.Error())
	}
	if plaintext, err := f.decrypt(session, ciphertext); err == nil || isAboutPIN(err) {
		return plaintext, err
	}
	return nil, nil
}

func isAboutPIN(err error) bool { return errors.Is(err, ErrPIN) || errors.Is(err, ErrPINInDoubt) }

func decryptWith(session Session, input []byte) ([]byte, error) {
	decrypting, ok := session.(DecryptingSession)
	if !ok {
		return nil, errors.New("its driver cannot decrypt")
	}
	return decrypting.Decrypt(input)
}

func (f Form) decrypt(session Session, ciphertext []byte) (_ []byte, err error) {
	switch f.Input {
	case C1C2C3:
		ciphertext, err = sm2.AdjustCiphertextSplicingOrder(ciphertext, sm2.C1C3C2, sm2.C1C2C3)
	case ASN1:
		ciphertext, err = sm2.PlainCiphertext2ASN1(ciphertext, sm2.C1C3C2)
	}
	if err != nil {
		return nil, err
	}
	return decryptWith(session, ciphertext)
}

func (f Form) testDecryption(session Session, key *envelope.PublicKey) error {
	secret := []byte(rand.Text()[:16]) // as long as a content key
	ciphertext, err := sm2.Encrypt(rand.Reader, key.Point(), secret, sm2.NewPlainEncrypterOpts(sm2.MarshalUncompressed, sm2.C1C3C2))
	if err != nil {
		return err
	}
	plaintext, err := f.decrypt(session, ciphertext)
	if err == nil && !bytes.Equal(plaintext, secret) {
		err = errors.New("the result is wrong")
	}
	if err != nil {
		return fmt.Errorf("it does not decrypt %s for key %s: %w", f.Input, key.ID(), err)
	}
	return nil
}
