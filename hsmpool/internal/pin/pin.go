// Package pin makes sure that a wrong PIN costs a device one try, however many
// sessions and keys want to log in with it.
package pin

import (
	"errors"
	"sync"

	"github.com/qifeng-gateway/qifeng/hsmpool"
)

// An Attempt is one PIN for one thing that it unlocks.
type Attempt struct {
	Library, Target, PIN string
}

type gate struct {
	sync.Mutex
	refusal error
}

var gates sync.Map // by Attempt

// Make runs login, one at a time, and never again once it has returned hsmpool.ErrPIN.
func (a Attempt) Make(login func() error) error {
	found, _ := gates.LoadOrStore(a, new(gate))
	g := found.(*gate)
	g.Lock()
	defer g.Unlock()
	if g.refusal != nil {
		return g.refusal
	}
	err := login()
	if errors.Is(err, hsmpool.ErrPIN) {
		g.refusal = err
	}
	return err
}
