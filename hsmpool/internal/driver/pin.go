package driver

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/qifeng-gateway/qifeng/hsmpool"
)

// ErrUncounted marks a failed login after which the device shows no wrong try. Some
// never do, so a PIN that has not yet been accepted is in doubt all the same.
var ErrUncounted = errors.New("the token shows no wrong try of its PIN")

// A PIN is one secret for one thing that it unlocks. If wrong, it costs the
// device one try, however many sessions and keys want to log in with it.
type PIN struct {
	Library, Target, Secret string
}

type gate struct {
	sync.Mutex
	accepted bool
	refusal  error
	doubt    error // since the last success
	retryAt  time.Time
}

var gates sync.Map // by PIN

// Present runs login, one at a time. It never does again once that has returned
// hsmpool.ErrPIN, or has left the PIN in doubt twice without a success between.
func (p PIN) Present(login func() error) error {
	found, _ := gates.LoadOrStore(p, new(gate))
	g := found.(*gate)
	g.Lock()
	defer g.Unlock()
	if g.refusal != nil {
		return g.refusal
	}
	if time.Now().Before(g.retryAt) {
		return g.doubt
	}
	err := login()
	if errors.Is(err, ErrUncounted) && !g.accepted {
		err = fmt.Errorf("%w (%w)", err, hsmpool.ErrPINInDoubt)
	}
	switch inDoubt := errors.Is(err, hsmpool.ErrPINInDoubt); {
	case err == nil:
		g.accepted, g.doubt = true, nil
	case errors.Is(err, hsmpool.ErrPIN):
		g.refusal = err
	case inDoubt && g.doubt != nil:
		g.refusal = fmt.Errorf("%w: two logins in a row failed: %s", hsmpool.ErrPIN, err.Error())
	case inDoubt:
		g.doubt, g.retryAt = err, time.Now().Add(hsmpool.DoubtPause)
	}
	return cmp.Or(g.refusal, err)
}
