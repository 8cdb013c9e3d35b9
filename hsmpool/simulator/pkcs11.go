package simulator

import (
	"bytes"
	"slices"
)

// PKCS#11's results.
const (
	ckrHostMemory           = 0x002
	ckrSlotInvalid          = 0x003
	ckrFunctionFailed       = 0x006
	ckrAttributeInvalid     = 0x012
	ckrDataLength           = 0x021
	ckrDeviceRemoved        = 0x032
	ckrKeyHandleInvalid     = 0x060
	ckrMechanismInvalid     = 0x070
	ckrObjectHandleInvalid  = 0x082
	ckrOperationActive      = 0x090
	ckrNoOperation          = 0x091
	ckrPINIncorrect         = 0x0A0
	ckrPINLocked            = 0x0A4
	ckrSessionCount         = 0x0B1
	ckrSessionHandleInvalid = 0x0B3
	ckrAlreadyLoggedIn      = 0x100
	ckrNotLoggedIn          = 0x101
)

const publicKeyHandle = 1

func (d *Device) pkcs11(op string, c *client, m *message) uint64 {
	switch op {
	case "slots":
		if !d.faults[Vanish] {
			m.reply(words(d.slot))
		}
		return 0
	case "token", "mechanisms", "mechanism", "open", "close-all":
		if m.handle != d.slot || d.faults[Vanish] {
			return ckrSlotInvalid
		}
		return d.onSlot(op, c, m)
	}
	s := c.sessions[m.handle]
	switch {
	case s == nil:
		return ckrSessionHandleInvalid
	case s.inCall:
		return ckrOperationActive
	case op == "sign-init", op == "sign":
		return d.onSigning(op, c, s, m)
	case op == "decrypt-init", op == "decrypt":
		return d.onDecrypting(op, c, s, m)
	case op == "close", op == "session", op == "login", op == "logout":
		return d.onSession(op, c, m)
	}
	return d.onObjects(op, c, s, m)
}

func (d *Device) onSlot(op string, c *client, m *message) uint64 {
	switch op {
	case "token":
		m.arg = d.tokenFlags()
		m.reply([]byte(TokenLabel))
	case "mechanisms":
		var ids []uint64
		for _, mechanism := range d.settings.Mechanisms {
			ids = append(ids, uint64(mechanism.ID))
		}
		m.reply(words(ids...))
	case "mechanism":
		if d.mechanism(m.arg) == nil {
			return ckrMechanismInvalid
		}
	case "open":
		for m.handle = 1; c.sessions[m.handle] != nil; { // so handles come again, as in real modules
			m.handle++
		}
		if !d.openSession(c, m.handle) {
			return ckrSessionCount
		}
	case "close-all":
		clear(c.sessions)
		c.privateKey = 0
	}
	return 0
}

func (d *Device) tokenFlags() uint64 {
	const loginRequired, hasPIN, initialised, countLow, finalTry, locked = 0x4, 0x8, 0x400, 0x10000, 0x20000, 0x40000
	flags := uint64(loginRequired | hasPIN | initialised)
	if d.wrongPINs > 0 {
		flags |= countLow
	}
	if d.locked() {
		flags |= locked
	} else if d.wrongPINs > 0 && d.wrongPINs == d.settings.PINTries-1 {
		flags |= finalTry
	}
	return flags
}

func (d *Device) mechanism(id uint64) *Mechanism {
	for _, mechanism := range d.settings.Mechanisms {
		if uint64(mechanism.ID) == id {
			return &mechanism
		}
	}
	return nil
}

func (d *Device) onSession(op string, c *client, m *message) uint64 {
	switch {
	case op == "close":
		if delete(c.sessions, m.handle); len(c.sessions) == 0 { // closing the last one logs out
			c.privateKey = 0
		}
	case op == "session":
		const serial = 0x4
		m.reply(words(d.slot, min(c.privateKey, 1), serial, 0))
	case op == "logout":
		c.privateKey = 0
	case c.privateKey != 0:
		return ckrAlreadyLoggedIn
	case d.locked():
		return ckrPINLocked
	case d.faults[NoMemory]:
		return ckrHostMemory
	case d.faults[FailLogins]:
		return ckrFunctionFailed
	case !d.checkPIN(m.input()):
		if d.faults[VagueRefusals] {
			return ckrFunctionFailed
		}
		return ckrPINIncorrect
	default:
		c.privateKey = d.newID()%(1<<31) + publicKeyHandle + 1
	}
	return 0
}

func (d *Device) onSigning(op string, c *client, s *session, m *message) uint64 {
	mechanism := s.signing
	if op == "sign" {
		s.signing = nil
	}
	switch {
	case op == "sign-init" && mechanism != nil:
		return ckrOperationActive
	case op == "sign" && mechanism == nil:
		return ckrNoOperation
	case c.privateKey == 0:
		return ckrNotLoggedIn
	case op == "sign":
		signature := d.sign(*mechanism, s, m.input())
		if m.reply(signature); signature == nil {
			return ckrDataLength
		}
	case m.object() != c.privateKey:
		return ckrKeyHandleInvalid
	default:
		if s.signing = d.mechanism(m.arg); s.signing == nil {
			return ckrMechanismInvalid
		}
	}
	return 0
}

func (d *Device) onObjects(op string, c *client, s *session, m *message) uint64 {
	switch {
	case op == "attribute":
		attributes := d.attributes(c, m.object())
		if m.reply(attributes[m.arg]); attributes == nil {
			return ckrObjectHandleInvalid
		} else if m.size == 0 {
			return ckrAttributeInvalid
		}
	case op == "find" && s.searching:
		return ckrOperationActive
	case op == "find":
		s.searching, s.found = true, slices.DeleteFunc([]uint64{c.privateKey, publicKeyHandle}, func(h uint64) bool { return h == 0 })
	case !s.searching:
		return ckrNoOperation
	case op == "find-having":
		s.found = slices.DeleteFunc(s.found, func(h uint64) bool { return !bytes.Equal(d.attributes(c, h)[m.arg], m.input()) })
	case op == "find-next":
		count := min(m.arg, uint64(len(s.found)))
		m.reply(words(s.found[:count]...))
		s.found = s.found[count:]
	default:
		s.searching = false
	}
	return 0
}

// attributes returns nil for an object that the client cannot see.
func (d *Device) attributes(c *client, object uint64) map[uint64][]byte {
	const class, onToken, private, label, keyType, id, sensitive, signs, verifies, curve, point = 0x0, 0x1, 0x2, 0x3, 0x100, 0x102, 0x103, 0x108, 0x10A, 0x180, 0x181
	yes, no := []byte{1}, []byte{0}
	attributes := map[uint64][]byte{
		onToken: yes, label: []byte(KeyLabel), id: {1}, keyType: words(uint64(d.settings.KeyType)),
		curve: {0x06, 0x08, 0x2A, 0x81, 0x1C, 0xCF, 0x55, 0x01, 0x82, 0x2D},
	}
	switch {
	case object == publicKeyHandle:
		attributes[class], attributes[private], attributes[verifies] = words(2), no, yes
		attributes[point] = append([]byte{0x04, 0x41, 0x04}, d.point()...)
	case object == c.privateKey && object != 0:
		attributes[class], attributes[private], attributes[sensitive], attributes[signs] = words(3), yes, yes, yes
	default:
		return nil
	}
	return attributes
}
