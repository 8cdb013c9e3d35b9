package hsmpool

import (
	"sync/atomic"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
)

// A call is one use of a session. Its member's pool guards late and ended.
type call struct {
	member    *member
	session   Session
	company   int // the calls that the device had once this began, itself included
	lateAfter time.Duration
	took      time.Duration // in the driver; set if it succeeded

	late, ended bool
	refused     bool // it was a ciphertext's fault, which says nothing of the device
}

// A keyUse is what a pool does with its key: sign, or decrypt.
type keyUse func(c *call, input []byte) ([]byte, error)

func (c *call) sign(message []byte) ([]byte, error) {
	m, key, began := c.member, c.member.pool.key, time.Now()
	signature, err := within(m, m.Timeout, func() (envelope.Signature, error) {
		return m.Form.sign(c.session, key, message)
	}, func(envelope.Signature) { c.session.Close() })
	c.took = time.Since(began)
	if err == nil && !m.pool.options.SkipVerify && !key.Verify(message, signature) {
		err = errWrongSignature
	}
	return signature[:], err
}

func (c *call) decrypt(ciphertext []byte, suspect *atomic.Bool) ([]byte, error) {
	m, began := c.member, time.Now()
	plaintext, err := within(m, m.Timeout, func() ([]byte, error) {
		return m.Form.decryptOrRefuse(c.session, m.pool.key, ciphertext, suspect)
	}, func([]byte) { c.session.Close() })
	c.took, c.refused = time.Since(began), err == nil && len(plaintext) == 0
	return plaintext, err
}

// selfTest also times the device, so that its usual round trip is known before the first batch.
func (c *call) selfTest() error {
	return c.member.pool.selfTest(c.member.Form, timedSession{c.session, &c.took}, c.member.pool.key)
}

type timedSession struct {
	Session
	took *time.Duration
}

func (s timedSession) Sign(input []byte) ([]byte, error) {
	began := time.Now()
	defer func() { *s.took = time.Since(began) }()
	return s.Session.Sign(input)
}

func (s timedSession) Decrypt(input []byte) ([]byte, error) {
	began := time.Now()
	defer func() { *s.took = time.Since(began) }()
	return decryptWith(s.Session, input)
}
