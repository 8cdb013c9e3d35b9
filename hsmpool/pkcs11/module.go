//go:build cgo

package pkcs11

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	p11 "github.com/miekg/pkcs11"

	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/hsmpool/internal/driver"
)

// A module is a loaded library. Initialising and finalising act on the whole
// process, so all devices in it share one.
type module struct {
	*p11.Ctx
	path string
	// A module may give a dropped session's handle to a new one, which the old
	// one must then neither use nor close.
	owners sync.Map // of *session, by handle
	pins   sync.Map // the one that last logged in, by token label

	users driver.Users
	ours  bool // we initialised it, rather than other code in this process
}

var (
	modulesMu sync.Mutex
	modules   = map[string]*module{} // never unloaded: a hung call may still be inside
)

func loadModule(path string) (*module, error) {
	path, err := filepath.Abs(path)
	if err == nil {
		path, err = filepath.EvalSymlinks(path)
	}
	if errors.Is(err, os.ErrNotExist) {
		return nil, fmt.Errorf("the PKCS#11 module is missing: %w", err)
	} else if err != nil {
		return nil, err
	}
	modulesMu.Lock()
	defer modulesMu.Unlock()
	if modules[path] == nil {
		ctx := p11.New(path)
		if ctx == nil {
			return nil, fmt.Errorf("%s is not a PKCS#11 module for this machine, or lacks a library that it needs (try ldd)", path)
		}
		modules[path] = &module{Ctx: ctx, path: path}
	}
	return modules[path], nil
}

func (m *module) attach(user any) error {
	return m.users.Join(user, func(_, _ bool) error {
		switch err := m.Initialize(); {
		case err == nil:
			m.ours = true
		case !is(err, p11.CKR_CRYPTOKI_ALREADY_INITIALIZED): // a network module says so in many ways
			return fmt.Errorf("%w: initialising the module: %w", hsmpool.ErrDeviceLost, err)
		}
		return nil
	})
}

// detach finalises the module with its last user, so that the next starts afresh.
func (m *module) detach(user any) {
	m.users.Leave(user, func() {
		if m.ours {
			_ = m.Finalize()
		}
		m.ours = false
		m.pins.Clear()
	})
}

var errPINUntested = errors.New("the token is logged in with another PIN, so this one cannot be tested: it takes a restart to change the PIN")

// login refuses a PIN that the token has not judged. One that is logged in
// takes any, and logging it out to ask would fail the sessions in use.
func (m *module) login(session p11.SessionHandle, token, pin string) error {
	err := m.Login(session, p11.CKU_USER, pin)
	if err == nil {
		m.pins.Store(token, pin)
	} else if last, known := m.pins.Load(token); known && last != pin && is(err, p11.CKR_USER_ALREADY_LOGGED_IN) {
		return errPINUntested
	}
	return classifyLogin(err)
}

func (m *module) tokens() (tokens []Token, err error) {
	slots, err := m.GetSlotList(true)
	if err != nil {
		return nil, classify("listing slots", err)
	}
	for _, slot := range slots {
		// Another token's trouble must not hide this one.
		if info, err := m.GetTokenInfo(slot); err == nil && info.Flags&p11.CKF_TOKEN_INITIALIZED != 0 {
			tokens = append(tokens, Token{Slot: slot, Label: info.Label, Manufacturer: info.ManufacturerID, Model: info.Model})
		}
	}
	return tokens, nil
}

// findSlot goes by label, since slot numbers change when a device comes back.
func (m *module) findSlot(label string) (uint, error) {
	tokens, err := m.tokens()
	if err != nil {
		return 0, err
	}
	var slots []uint
	var labels []string
	for _, token := range tokens {
		if labels = append(labels, token.Label); token.Label == label {
			slots = append(slots, token.Slot)
		}
	}
	switch len(slots) {
	case 0:
		return 0, fmt.Errorf("%w: no token is labelled %q; present are %q", hsmpool.ErrDeviceLost, label, labels)
	case 1:
		return slots[0], nil
	}
	return 0, fmt.Errorf("%d tokens are labelled %q", len(slots), label)
}

// findObjects returns the objects of a class that have the given attributes.
func (m *module) findObjects(session p11.SessionHandle, class uint, having ...*p11.Attribute) (objects []p11.ObjectHandle, err error) {
	const most = 1024
	if err := m.FindObjectsInit(session, append(having, p11.NewAttribute(p11.CKA_CLASS, class))); err != nil {
		return nil, classify("searching for keys", err)
	}
	for err == nil && len(objects) < most {
		var found []p11.ObjectHandle
		if found, _, err = m.FindObjects(session, 64); len(found) == 0 {
			break
		}
		objects = append(objects, found...)
	}
	return objects, classify("searching for keys", errors.Join(err, m.FindObjectsFinal(session)))
}
