//go:build cgo && unix

package sdf

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/emmansun/gmsm/sm2"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/hsmpool/internal/driver"
)

type device struct {
	config  Config
	library *library
}

// Load loads the library. It does not yet talk to the device.
func Load(config Config) (hsmpool.Device, error) {
	l, err := loadLibrary(config.Library)
	if err != nil {
		return nil, err
	}
	if config.Decrypts && (l.fn.exportEncryptionKey == nil || l.fn.decrypt == nil) {
		return nil, fmt.Errorf("%s cannot decrypt: it lacks %s or %s", l.path, exportEncryptionKeyName, decryptName)
	}
	return &device{config, l}, nil
}

// Probe has the key sign a self-test, and returns its public half and the
// device's field width. It presents the password once.
func Probe(config Config) (public *envelope.PublicKey, width int, err error) {
	d, err := Load(config)
	if err != nil {
		return nil, 0, err
	}
	defer d.Disconnect()
	if err := d.Connect(); err != nil {
		return nil, 0, err
	}
	opened, err := d.OpenSession()
	if err != nil {
		return nil, 0, err
	}
	defer opened.Close()
	s := opened.(*session)
	return s.public, s.width, Form().SelfTest(s, s.public)
}

func (d *device) Connect() error { return d.library.attach(d) }
func (d *device) Disconnect()    { d.library.detach(d) }

type session struct {
	*device
	handle handle
	public *envelope.PublicKey
	width  int
}

func (d *device) OpenSession() (hsmpool.Session, error) {
	opened, result := d.library.openSession()
	if result == cannotOpenSession {
		return nil, fmt.Errorf("%w: %w", hsmpool.ErrSessionLimit, result)
	} else if result != success {
		return nil, result.classify("opening a session")
	}
	s := &session{device: d, handle: opened}
	err := s.readKey()
	if err == nil {
		err = s.getRight()
	}
	if err != nil {
		d.library.closeSession(opened)
		return nil, err
	}
	return s, nil
}

// readKey learns the field width: it is the one under which the key is on the curve.
func (s *session) readKey() error {
	exported, result := s.library.exportKey(s.handle, s.config.KeyIndex, s.config.Decrypts)
	if result != success {
		return result.classify(fmt.Sprint("reading key ", s.config.KeyIndex))
	}
	const bitsField = 4
	for _, s.width = range []int{64, 32} {
		if point, err := sm2.NewPublicKey(append([]byte{0x04}, s.narrow(exported[bitsField:])...)); err == nil {
			s.public, err = envelope.NewPublicKey(point)
			return err
		}
	}
	return errors.New("the exported key is not on the SM2 curve, with fields of 64 or of 32 bytes")
}

// narrow takes two right-aligned fields down to 32 bytes each.
func (s *session) narrow(fields []byte) []byte {
	return slices.Concat(fields[s.width-32:s.width], fields[2*s.width-32:2*s.width])
}

// getRight takes any answer but a device's failure for a refusal, since vendors have
// their own codes for a wrong password. SDF has no count of wrong tries to consult.
func (s *session) getRight() error {
	index := s.config.KeyIndex
	return driver.PIN{Library: s.library.path, Target: strconv.Itoa(int(index)), Secret: s.config.Password}.Present(func() error {
		result := s.library.getRight(s.handle, index, s.config.Password)
		switch {
		case result == success, result == cannotOpenSession, result.deviceLost():
			return result.classify("presenting the password")
		case result == noBuffer:
			return fmt.Errorf("%w: presenting the password: %w", hsmpool.ErrDeviceLost, result)
		case result == unknownError:
			return fmt.Errorf("%w: presenting the password: %w (%w)", hsmpool.ErrDeviceLost, result, hsmpool.ErrPINInDoubt)
		}
		return fmt.Errorf("%w: %w", hsmpool.ErrPIN, result)
	})
}

func (s *session) Sign(digest []byte) ([]byte, error) {
	signature, result := s.library.sign(s.handle, s.config.KeyIndex, digest)
	if result == success {
		s.library.users.Signed()
	}
	return s.narrow(signature), result.classify("signing")
}

// Decrypt takes hsmpool.C1C3C2, and lays it out as an ECCCipher: x, y, the hash, a length and the data.
func (s *session) Decrypt(ciphertext []byte) ([]byte, error) {
	x, y, hash, data := ciphertext[1:33], ciphertext[33:65], ciphertext[65:97], ciphertext[97:]
	padding := make([]byte, s.width-32)
	cipher := slices.Concat(padding, x, padding, y, hash, binary.NativeEndian.AppendUint32(nil, uint32(len(data))), data)
	plaintext, result := s.library.decrypt(s.handle, s.config.KeyIndex, cipher)
	if result == badCiphertext {
		return nil, fmt.Errorf("%w: %w", hsmpool.ErrCiphertext, result)
	}
	if result == success {
		s.library.users.Signed()
	}
	return plaintext, result.classify("decrypting")
}

func (s *session) Close() {
	s.library.releaseRight(s.handle, s.config.KeyIndex)
	s.library.closeSession(s.handle)
}
