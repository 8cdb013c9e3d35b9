package driver

import (
	"cmp"
	"errors"
	"fmt"
	"sync"

	"github.com/qifeng-gateway/qifeng/hsmpool"
)

// ErrUnclear marks a failed login that the device may have counted as a wrong PIN.
var ErrUnclear = errors.New("the PIN may have been judged")

// A PIN is one secret for one thing that it unlocks. If wrong, it costs the
// device one try, however many sessions and keys want to log in with it.
type PIN struct {
	Library, Target, Secret string
}

type gate struct {
	sync.Mutex
	refusal error
	unclear bool // was the last try
}

var gates sync.Map // by PIN

// Present runs login, one at a time. It never does again once that has returned
// hsmpool.ErrPIN, or ErrUnclear twice without a success between.
func (p PIN) Present(login func() error) error {
	found, _ := gates.LoadOrStore(p, new(gate))
	g := found.(*gate)
	g.Lock()
	defer g.Unlock()
	if g.refusal != nil {
		return g.refusal
	}
	err := login()
	switch unclear := errors.Is(err, ErrUnclear); {
	case errors.Is(err, hsmpool.ErrPIN):
		g.refusal = err
	case unclear && g.unclear:
		g.refusal = fmt.Errorf("%w: two logins in a row failed: %s", hsmpool.ErrPIN, err.Error())
	case unclear, err == nil:
		g.unclear = unclear
	}
	return cmp.Or(g.refusal, err)
}
