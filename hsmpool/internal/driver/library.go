// Package driver holds what the drivers share.
package driver

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/qifeng-gateway/qifeng/hsmpool"
)

// doubtTime is longer than a healthy device goes without signing.
const doubtTime = 3 * time.Second

// Users are the keys that use one loaded library, which can be reset only once
// all of them have let go.
type Users struct {
	mu    sync.Mutex
	users map[any]bool
	// doubted holds from one user's leaving until another signs. Meanwhile none
	// may join, or users that fail in turns would keep the reset off for ever.
	doubted atomic.Bool
}

// Join calls open, saying whether the library has no user yet, and whether this
// one is coming again without having left.
func (u *Users) Join(user any, open func(first, again bool) error) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	for start := time.Now(); u.doubted.Load() && !u.users[user]; {
		if time.Since(start) > doubtTime {
			return fmt.Errorf("%w: waiting for the library's other keys to let go of it", hsmpool.ErrDeviceLost)
		}
		u.mu.Unlock()
		time.Sleep(20 * time.Millisecond)
		u.mu.Lock()
	}
	if err := open(len(u.users) == 0, u.users[user]); err != nil {
		return err
	}
	if u.users == nil {
		u.users = map[any]bool{}
	}
	u.users[user] = true
	return nil
}

// Leave calls reset if that was the last user.
func (u *Users) Leave(user any, reset func()) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if !u.users[user] {
		return
	}
	delete(u.users, user)
	if u.doubted.Store(len(u.users) > 0); len(u.users) == 0 {
		reset()
	}
}

// Signed notes that the library works.
func (u *Users) Signed() { u.doubted.Store(false) }
