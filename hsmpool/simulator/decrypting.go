package simulator

import (
	"slices"

	"github.com/emmansun/gmsm/sm2"
)

// DecryptMechanism is the PKCS#11 mechanism by which the key decrypts. It takes C1C3C2 or ASN.1.
const DecryptMechanism = 0x8005000D

const ckrEncryptedDataInvalid = 0x040

func (d *Device) onDecrypting(op string, c *client, s *session, m *message) uint64 {
	begun := s.decrypting
	if op == "decrypt" {
		s.decrypting = false
	}
	switch {
	case op == "decrypt-init" && begun:
		return ckrOperationActive
	case op == "decrypt" && !begun:
		return ckrNoOperation
	case c.privateKey == 0:
		return ckrNotLoggedIn
	case op == "decrypt":
		return d.decrypt(m, m.input(), ckrEncryptedDataInvalid)
	case m.object() != c.privateKey:
		return ckrKeyHandleInvalid
	case m.arg != DecryptMechanism:
		return ckrMechanismInvalid
	}
	s.decrypting = true
	return 0
}

// decryptECCCipher reads SDF's structure: x, y, the hash, a length and the data.
func (d *Device) decryptECCCipher(m *message) uint64 {
	width, cipher := d.settings.FieldWidth, m.input()
	if len(cipher) < 2*width+36 {
		return sdrBadArgument
	}
	x, y, hash, data := cipher[width-32:width], cipher[2*width-32:2*width], cipher[2*width:2*width+32], cipher[2*width+36:]
	return d.decrypt(m, slices.Concat([]byte{4}, x, y, hash, data), sdrBadCiphertext)
}

func (d *Device) decrypt(m *message, ciphertext []byte, failure uint64) uint64 {
	plaintext, err := sm2.Decrypt(d.settings.Key, ciphertext)
	if err != nil {
		return failure
	}
	m.reply(plaintext)
	return 0
}
