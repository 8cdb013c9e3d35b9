package driver

import (
	"errors"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/qifeng-gateway/qifeng/hsmpool"
)

func TestUnclearLoginsAreGivenUpAfterTwoInARow(t *testing.T) {
	for what, c := range map[string]struct {
		outcomes []error
		tries    int // after which the PIN counts as refused
	}{
		"unclear":                  {[]error{hsmpool.ErrPINInDoubt, nil, hsmpool.ErrPINInDoubt, io.EOF, hsmpool.ErrPINInDoubt, nil}, 5},
		"uncounted, and unproven":  {[]error{ErrUncounted, ErrUncounted, nil}, 2},
		"uncounted, once accepted": {[]error{nil, ErrUncounted, ErrUncounted, ErrUncounted, nil, hsmpool.ErrPIN, nil}, 6},
	} {
		synctest.Test(t, func(t *testing.T) {
			pin, tries := PIN{Library: t.TempDir()}, 0
			for i, outcome := range c.outcomes {
				if err := pin.Present(func() error { tries++; return outcome }); errors.Is(err, hsmpool.ErrPIN) != (i+1 >= c.tries) {
					t.Errorf("%s: login %d gave %v", what, i, err)
				}
				time.Sleep(hsmpool.DoubtPause)
			}
			if tries != c.tries {
				t.Errorf("%s: the PIN was presented %d times", what, tries)
			}
		})
	}
}

func TestUsersThatFailInTurnsStillGetAReset(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var users Users
		resets := 0
		join := func(user string) error { return users.Join(user, func(bool, bool) error { return nil }) }
		leave := func(user string) { users.Leave(user, func() { resets++ }) }
		if err := errors.Join(join("a"), join("b")); err != nil {
			t.Fatal(err)
		}
		leave("a")
		time.AfterFunc(time.Second, users.Signed)
		if err := join("a"); err != nil || resets != 0 {
			t.Errorf("beside a healthy user: %v, after %d resets", err, resets)
		}
		leave("a")
		if err := join("a"); !errors.Is(err, hsmpool.ErrDeviceLost) {
			t.Errorf("beside a failing user: %v", err)
		}
		leave("b")
		if err := join("a"); err != nil || resets != 1 {
			t.Errorf("after both let go: %v, after %d resets", err, resets)
		}
	})
}
