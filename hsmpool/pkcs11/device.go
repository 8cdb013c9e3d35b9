//go:build cgo

package pkcs11

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	p11 "github.com/miekg/pkcs11"

	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/hsmpool/internal/driver"
)

type device struct {
	config Config
	module *module
	slot   atomic.Uint64

	// All sessions share one login, and the key's handle lasts as long as it does.
	key       atomic.Pointer[p11.ObjectHandle]
	loggingIn sync.Mutex
}

// Load loads the module. It does not yet talk to the device.
func Load(config Config) (hsmpool.Device, error) { return load(config) }

func load(config Config) (*device, error) {
	m, err := loadModule(config.Module)
	if err != nil {
		return nil, err
	}
	return &device{config: config, module: m}, nil
}

func (d *device) Connect() error {
	d.key.Store(nil)
	if err := d.module.attach(d); err != nil {
		return err
	}
	slot, err := d.module.findSlot(d.config.Token)
	if err == nil {
		d.slot.Store(uint64(slot))
	}
	return err
}

func (d *device) Disconnect() { d.module.detach(d) }

func (d *device) OpenSession() (hsmpool.Session, error) { return d.openSession() }

func (d *device) openSession() (*session, error) {
	handle, err := d.module.OpenSession(uint(d.slot.Load()), p11.CKF_SERIAL_SESSION)
	if err != nil {
		return nil, classify("opening a session", err)
	}
	s := &session{device: d, handle: handle}
	d.module.owners.Store(handle, s)
	return s, nil
}

type session struct {
	*device
	handle p11.SessionHandle
}

func (s *session) Sign(input []byte) ([]byte, error) { return s.withKey(s.sign, input) }

func (s *session) Decrypt(input []byte) ([]byte, error) { return s.withKey(s.decrypt, input) }

// withKey finds the key again, once, if its handle has gone stale.
func (s *session) withKey(use func(uint, p11.ObjectHandle, []byte) ([]byte, error), input []byte) ([]byte, error) {
	if owner, _ := s.module.owners.Load(s.handle); owner != s {
		return nil, classify("using the key", p11.Error(p11.CKR_SESSION_CLOSED))
	}
	var stale *p11.ObjectHandle
	for {
		key, err := s.findKey(stale)
		if err != nil {
			return nil, err
		}
		output, err := use(s.config.Dialect.Mechanism, *key, input)
		if stale != nil || !needsLogin(err) {
			return output, err
		}
		stale = key
	}
}

func (s *session) sign(mechanism uint, key p11.ObjectHandle, input []byte) (output []byte, err error) {
	if err = s.module.SignInit(s.handle, []*p11.Mechanism{p11.NewMechanism(mechanism, nil)}, key); err == nil {
		output, err = s.module.Sign(s.handle, input)
	}
	if err == nil {
		s.module.users.Signed()
	}
	return output, classify("signing", err)
}

func (s *session) decrypt(mechanism uint, key p11.ObjectHandle, input []byte) (output []byte, err error) {
	if err = s.module.DecryptInit(s.handle, []*p11.Mechanism{p11.NewMechanism(mechanism, nil)}, key); err == nil {
		output, err = s.module.Decrypt(s.handle, input)
	}
	if err == nil {
		s.module.users.Signed()
	} else if is(err, p11.CKR_ENCRYPTED_DATA_INVALID, p11.CKR_ENCRYPTED_DATA_LEN_RANGE) {
		return nil, fmt.Errorf("%w: %w", hsmpool.ErrCiphertext, err)
	}
	return output, classify("decrypting", err)
}

func (s *session) Close() {
	if s.module.owners.CompareAndDelete(s.handle, s) {
		_ = s.module.CloseSession(s.handle)
	}
}

// findKey returns the key's handle. If there is none, or only the stale one,
// the first session to notice logs in for all.
func (s *session) findKey(stale *p11.ObjectHandle) (*p11.ObjectHandle, error) {
	if key := s.key.Load(); key != nil && key != stale {
		return key, nil
	}
	s.loggingIn.Lock()
	defer s.loggingIn.Unlock()
	if key := s.key.Load(); key != nil && key != stale {
		return key, nil
	}
	if err := s.login(); err != nil {
		return nil, err
	}
	label, keyType := s.config.Key, s.config.Dialect.KeyType
	keys, err := s.module.findObjects(s.handle, p11.CKO_PRIVATE_KEY, p11.NewAttribute(p11.CKA_LABEL, label), p11.NewAttribute(p11.CKA_KEY_TYPE, keyType))
	if err != nil {
		return nil, err
	}
	if len(keys) != 1 {
		return nil, fmt.Errorf(`%d private keys have the label %q and the type %#x; "qifeng hsm probe" lists the token's keys`, len(keys), label, keyType)
	}
	s.key.Store(&keys[0])
	return &keys[0], nil
}

func (s *session) login() error {
	return driver.PIN{Library: s.module.path, Target: s.config.Token, Secret: s.config.PIN}.Present(func() error {
		slot := uint(s.slot.Load())
		info, err := s.module.GetTokenInfo(slot)
		switch {
		case err != nil:
			return classify("reading the token", err)
		case info.Label != s.config.Token:
			return fmt.Errorf("%w: its slot now holds the token %q", hsmpool.ErrDeviceLost, info.Label)
		// This also stops a process that is restarted again and again with a wrong PIN.
		case info.Flags&p11.CKF_USER_PIN_FINAL_TRY != 0:
			return errors.New("the token has one try left for its PIN; log in with the vendor's tool to reset the count")
		}
		if err = s.module.login(s.handle, s.config.Token, s.config.PIN); !is(err, loginFailures...) {
			return err
		}
		after, unread := s.module.GetTokenInfo(slot)
		if unread != nil {
			after = info // a try that was counted shows before the next one
		}
		return weighLogin(err, info.Flags, after.Flags)
	})
}
