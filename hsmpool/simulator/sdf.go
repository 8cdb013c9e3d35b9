package simulator

import (
	"encoding/binary"
	"slices"
)

const (
	sdrUnknown       = 0x01000001
	sdrCommFail      = 0x01000003
	sdrOpenDevice    = 0x01000005
	sdrOpenSession   = 0x01000006
	sdrNoKey         = 0x01000008
	sdrSign          = 0x0100000D
	sdrBadCiphertext = 0x01000016
	sdrNoRight       = 0x01000018
	sdrNoBuffer      = 0x0100001C
	sdrBadArgument   = 0x0100001D
	// Vendors have codes of their own for this.
	sdrWrongPassword = 0x01010001
)

func (d *Device) sdf(op string, c *client, m *message) uint64 {
	if op == "open" {
		if m.handle = d.newID() % (1 << 31); !d.openSession(c, m.handle) {
			return sdrOpenSession
		}
		return 0
	}
	s := c.sessions[m.handle]
	switch {
	case s == nil:
		return sdrOpenSession
	case op == "close":
		delete(c.sessions, m.handle)
	case m.arg != KeyIndex:
		return sdrNoKey
	case op == "export":
		m.reply(append(binary.NativeEndian.AppendUint32(nil, 256), d.widen(d.point())...))
	case op == "drop-right":
		s.hasRight = false
	case op == "get-right" && d.faults[NoMemory]:
		return sdrNoBuffer
	case op == "get-right" && d.faults[FailLogins]:
		return sdrUnknown
	case op == "get-right":
		if s.hasRight = d.checkPIN(m.input()); !s.hasRight && d.faults[VagueRefusals] {
			return sdrUnknown
		} else if !s.hasRight {
			return sdrWrongPassword
		}
	case !s.hasRight:
		return sdrNoRight
	case op == "decrypt":
		return d.decryptECCCipher(m)
	case s.inCall:
		return sdrSign
	default:
		signature := d.sign(Mechanism{Takes: "digest", Returns: "raw"}, s, m.input())
		if signature == nil {
			return sdrBadArgument
		}
		m.reply(d.widen(signature))
	}
	return 0
}

// widen right-aligns two 32-byte numbers in the device's fields.
func (d *Device) widen(pair []byte) []byte {
	padding := make([]byte, d.settings.FieldWidth-32)
	return slices.Concat(padding, pair[:32], padding, pair[32:])
}
