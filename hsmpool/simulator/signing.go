package simulator

import (
	"crypto/ecdsa"
	"crypto/rand"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/emmansun/gmsm/sm2"
	"github.com/emmansun/gmsm/sm3"
)

// A Mechanism is one way in which the device signs.
type Mechanism struct {
	ID uint
	// Takes is digest, message, message-no-z, or ecdsa (a digest, signed by the wrong algorithm).
	Takes string
	// Returns is raw, der, or padded-der (with a needless leading zero).
	Returns string
}

var sansecMechanisms = []Mechanism{
	{0x80008100, "message-no-z", "raw"}, {0x80008101, "message-no-z", "der"},
	{0x80008102, "message", "raw"}, {0x80008103, "message", "der"},
	{0x80008104, "digest", "der"}, {0x80008105, "digest", "raw"},
}

var takes, returns = []string{"digest", "message", "message-no-z", "ecdsa"}, []string{"raw", "der", "padded-der"}

func (m Mechanism) check() error {
	if !slices.Contains(takes, m.Takes) || !slices.Contains(returns, m.Returns) {
		return fmt.Errorf("mechanism %#x must take one of %q, and return one of %q", m.ID, takes, returns)
	}
	return nil
}

// UnmarshalText reads NUMBER:TAKES:RETURNS.
func (m *Mechanism) UnmarshalText(text []byte) error {
	number, rest, _ := strings.Cut(string(text), ":")
	id, err := strconv.ParseUint(number, 0, 32)
	if err != nil {
		return fmt.Errorf("%q is not NUMBER:TAKES:RETURNS", text)
	}
	m.ID = uint(id)
	m.Takes, m.Returns, _ = strings.Cut(rest, ":")
	return m.check()
}

// sign takes as long as the settings say, without the lock. It returns nil for
// input of the wrong length.
func (d *Device) sign(m Mechanism, s *session, input []byte) []byte {
	start := time.Now()
	if d.settings.TPS > 0 {
		if d.nextStart.After(start) {
			start = d.nextStart
		}
		d.nextStart = start.Add(time.Second / time.Duration(d.settings.TPS))
	}
	d.stats.Signatures++
	wrong := d.faults[WrongSignatures]

	s.inCall = true
	d.mu.Unlock()
	signature := m.sign(d.settings.Key, input, wrong)
	select {
	case <-time.After(time.Until(start.Add(d.settings.Latency))):
	case <-d.running.Done():
	}
	d.mu.Lock()
	s.inCall = false
	return signature
}

func (m Mechanism) sign(key *sm2.PrivateKey, input []byte, wrong bool) []byte {
	digest, algorithm := input, sm2.Sign
	switch m.Takes {
	case "message":
		digest, _ = sm2.CalculateSM2Hash(&key.PublicKey, input, nil)
	case "message-no-z":
		sum := sm3.Sum(input)
		digest = sum[:]
	case "ecdsa":
		algorithm = ecdsa.Sign
	}
	if len(digest) != sm3.Size {
		return nil
	}
	r, s, err := algorithm(rand.Reader, &key.PrivateKey, digest)
	if err != nil {
		return nil
	}
	if wrong {
		s.SetBit(s, 0, s.Bit(0)^1)
	}
	if m.Returns == "raw" {
		return slices.Concat(field(r, 32), field(s, 32))
	}
	pair := slices.Concat(derInteger(r, m.Returns == "padded-der"), derInteger(s, false))
	return append([]byte{0x30, byte(len(pair))}, pair...)
}

func field(n *big.Int, width int) []byte { return n.FillBytes(make([]byte, width)) }

func derInteger(n *big.Int, padded bool) []byte {
	width := n.BitLen()/8 + 1 // with room for the sign
	if padded {
		width++
	}
	return append([]byte{0x02, byte(width)}, field(n, width)...)
}

// point returns X || Y.
func (d *Device) point() []byte {
	public, _ := sm2.PublicKeyToECDH(&d.settings.Key.PublicKey)
	return public.Bytes()[1:]
}
