//go:build cgo && unix

package sdf

import (
	"cmp"
	"fmt"

	"github.com/qifeng-gateway/qifeng/hsmpool"
)

// A status is what an SDF function returns.
type status uint32

const (
	success           status = 0
	base              status = 0x01000000
	unknownError             = base + 0x01
	noCommunication          = base + 0x03
	hardwareFailure          = base + 0x04
	cannotOpenDevice         = base + 0x05
	cannotOpenSession        = base + 0x06
	badCiphertext            = base + 0x16
	noBuffer                 = base + 0x1C
)

var statusNames = map[status]string{
	unknownError:      "unknown error",
	noBuffer:          "no room in a buffer",
	noCommunication:   "communication failed",
	hardwareFailure:   "hardware failure",
	cannotOpenDevice:  "cannot open the device",
	cannotOpenSession: "cannot open a session",
	base + 0x07:       "denied",
	base + 0x08:       "no such key",
	base + 0x0D:       "signing failed",
	base + 0x18:       "no right to the key",
	badCiphertext:     "bad ciphertext",
	base + 0x1D:       "bad argument",
}

func (s status) Error() string {
	return fmt.Sprintf("SDF error %#08x (%s)", uint32(s), cmp.Or(statusNames[s], "see the vendor's manual"))
}

func (s status) deviceLost() bool {
	return s == noCommunication || s == hardwareFailure || s == cannotOpenDevice
}

// classify tells the pool what a status calls for. A lost right, like all
// else, costs the session, whose replacement asks for it again.
func (s status) classify(doing string) error {
	switch {
	case s == success:
		return nil
	case s.deviceLost():
		return fmt.Errorf("%w: %s: %w", hsmpool.ErrDeviceLost, doing, s)
	}
	return fmt.Errorf("%s: %w", doing, s)
}
