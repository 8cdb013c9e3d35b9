package hsmpool

import (
	"errors"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
)

// A driver wraps one of these to say what a failure calls for. Any other error
// costs only the session.
var (
	// ErrDeviceLost takes the device out until it passes its self-test again.
	ErrDeviceLost = errors.New("the device is out of reach")
	// ErrSessionLimit makes the pool get by with fewer sessions.
	ErrSessionLimit = errors.New("the device has no room for a session")
	// ErrPIN takes the device out for good, since another try could lock it.
	ErrPIN = errors.New("the PIN is refused, and is not tried again")
	// ErrPINInDoubt goes with ErrDeviceLost, for a failed login that may have counted as a
	// wrong PIN. The driver tries once more, after DoubtPause, and then returns ErrPIN.
	ErrPINInDoubt = errors.New("the PIN may have been judged")
	// ErrCiphertext says that a device is sound, and that its key does not decrypt this ciphertext. It costs nothing.
	ErrCiphertext = errors.New("the key does not decrypt this ciphertext")
)

// DoubtPause keeps one short fault from using up both tries of a PIN in doubt.
const DoubtPause = 5 * time.Second

// A Driver returns the Device for an entry of a gateway's config, at the start and when a reload adds or
// changes that entry's key. It leaves all that could block, or need closing, to the Device's Connect.
type Driver func(DeviceConfig) (Device, Form, error)

// A DeviceConfig is what that entry says: the device's name, its PIN if it has one, and the key to sign with.
type DeviceConfig struct {
	Name, PIN string
	Key       *envelope.PublicKey
}

// A Device is a driver's handle on one key in one HSM. Any call may block for
// ever: the pool frees the caller, and may go on to make other calls.
type Device interface {
	// Connect finds the device. It is called again after a failure, with or
	// without a Disconnect between.
	Connect() error
	OpenSession() (Session, error)
	// Disconnect is called only when no session is open and no call is outstanding.
	Disconnect()
}

// A Session is used by one call at a time.
type Session interface {
	// Sign returns the device's output for its input, both as its Form says.
	Sign(input []byte) ([]byte, error)
	Close()
}
