package hsmpool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"
)

const (
	firstRetry = 100 * time.Millisecond
	lastRetry  = 2 * time.Second
	// A device that has not signed for this long is tested, so that its loss is
	// known before a request depends on it.
	probeInterval = time.Second
	// A start that takes longer says what it is waiting for, and again after each doubling of the time.
	slowStart = time.Second
)

// supervise does everything to a device but sign, until ctx ends. It starts
// from the outcome of the first attempt to bring the device up.
func (m *member) supervise(ctx context.Context, err error) {
	defer m.letGo()
	var reported string
	for pause := firstRetry; ; pause = min(2*pause, lastRetry) {
		if err == nil {
			pause, err = firstRetry, m.tend(ctx)
			if reported = err.Error(); ctx.Err() == nil { // now, as a hung device is slow to let go of
				m.report(err)
			}
			m.takeOut()
		}
		if ctx.Err() != nil {
			return
		}
		if err.Error() != reported {
			reported = err.Error()
			m.report(err)
		}
		if errors.Is(err, ErrPIN) {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		if err = m.bringUp(); err != nil {
			m.takeOut()
		} else {
			m.log.Info("the device is back")
		}
	}
}

func (m *member) report(err error) {
	log := m.log
	m.locked(func() {
		if m.stuck > 0 {
			log = log.With("hung_calls", m.stuck, "hint", "its library cannot be reset until they return; if they never do, restart")
		}
	})
	log.Error("the device is out", "error", err)
}

// start brings the device up for the first time, with all its sessions.
func (m *member) start(ctx context.Context) error {
	started := make(chan error, 1)
	go func() {
		err := m.bringUp()
		if err == nil {
			err = m.fill(ctx)
		}
		started <- err
	}()
	for began, waited := time.Now(), slowStart; ; waited *= 2 {
		select {
		case err := <-started:
			return err
		case <-time.After(time.Until(began.Add(waited))):
			var step string
			m.locked(func() { step = m.step })
			m.log.Info("the start is waiting for a device", "step", step, "waited", waited)
		}
	}
}

// bringUp makes the device healthy, with one tested session.
func (m *member) bringUp() (err error) {
	if m.locked(func() { err = m.checkThreads() }); err != nil {
		return err
	}
	m.locked(func() { m.step = "connecting" })
	if err := m.slowly(m.Device.Connect); err != nil {
		return err
	}
	if err := m.addSession(); err != nil {
		return err
	}
	m.locked(func() { m.fault, m.growAfter = nil, time.Time{} })
	m.pool.changed.Broadcast()
	return nil
}

// checkThreads needs the lock.
func (m *member) checkThreads() error {
	if m.mayCall() {
		return nil
	}
	return fmt.Errorf("%w: waiting for some of %d hung calls to return", errHung, m.stuck)
}

// addSession self-tests each new session. So after any failure, the session's
// replacement shows whether the device is still sound.
func (m *member) addSession() error {
	c := &call{member: m}
	m.locked(func() {
		c.company = m.busy + 1
		m.step = fmt.Sprintf("opening, logging in and testing session %d of %d", len(m.idle)+c.company, m.Sessions)
	})
	_, err := within(m, slowCallFactor*m.Timeout, func() (_ Session, err error) {
		if c.session, err = m.Device.OpenSession(); err != nil {
			return nil, err
		}
		if err := c.selfTest(); err != nil {
			c.session.Close()
			return nil, err
		}
		return c.session, nil
	}, func(session Session) {
		if session != nil {
			session.Close()
		}
	})
	if err == nil {
		m.locked(func() {
			m.busy++
			m.release(c, nil)
		})
	}
	return err
}

// tend keeps a healthy device's sessions up, and returns why it no longer is.
func (m *member) tend(ctx context.Context) error {
	ticker := time.NewTicker(probeInterval / 2)
	defer ticker.Stop()
	for {
		if err := m.fill(ctx); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-m.wake:
		case <-ticker.C:
			m.probe()
		}
	}
}

// fill closes spoilt sessions and opens new ones, as many as the device allows.
func (m *member) fill(ctx context.Context) error {
	for ctx.Err() == nil {
		var fault error
		var spoilt []Session
		var open int
		var shrunk bool
		m.locked(func() {
			if fault = cmp.Or(m.fault, m.checkThreads()); fault == nil {
				spoilt, m.spoilt = m.spoilt, nil
			}
			open, shrunk = len(m.idle)+m.busy, time.Now().Before(m.growAfter)
		})
		if fault != nil {
			return fault
		}
		if err := m.closeAll(spoilt); err != nil || open >= m.Sessions || shrunk && open > 0 {
			return err
		}
		switch err := m.addSession(); {
		case errors.Is(err, ErrSessionLimit) && open > 0:
			m.log.Warn("using fewer sessions than configured", "sessions", open, "error", err)
			m.locked(func() { m.growAfter = time.Now().Add(shrinkTime) })
		case err != nil:
			return err
		}
	}
	return ctx.Err()
}

func (m *member) probe() {
	var c *call
	m.locked(func() {
		if m.available() && time.Since(m.lastSigned) >= probeInterval {
			c = m.take()
		}
	})
	if c != nil {
		_, err := within(m, m.Timeout, func() (Session, error) { return c.session, c.selfTest() }, Session.Close)
		m.locked(func() {
			if errors.Is(err, errHung) { // nothing else is signing that could vouch for it
				m.fail(err)
			}
			m.release(c, err)
		})
	}
}

// takeOut drains the device and lets go of it, though never under a hung call.
func (m *member) takeOut() {
	var sessions []Session
	m.locked(func() {
		m.fail(errNotStarted)
		for m.busy > 0 {
			m.pool.changed.Wait()
		}
		sessions, m.idle, m.spoilt = append(m.idle, m.spoilt...), nil, nil
	})
	_ = m.closeAll(sessions) // a hang shows in stuck
	m.disconnect()
}

func (m *member) disconnect() {
	var quiet bool
	m.locked(func() { quiet, m.stillHeld = m.stuck == 0, m.stuck > 0 })
	if quiet {
		_ = m.slowly(func() error { m.Device.Disconnect(); return nil })
	}
}

// letGo ends a hold that hung calls have kept up, once they return. Otherwise the device's
// library would count this pool among its users for ever, and could never be reset.
func (m *member) letGo() {
	var held, quiet bool
	switch m.locked(func() { held, quiet = m.stillHeld, m.stuck == 0 }); {
	case held && quiet:
		m.disconnect()
	case held:
		go func() {
			m.locked(func() {
				for m.stuck > 0 {
					m.pool.changed.Wait()
				}
			})
			m.disconnect()
		}()
	}
}

// closeAll uses one thread, however many of the sessions hang.
func (m *member) closeAll(sessions []Session) error {
	if len(sessions) == 0 {
		return nil
	}
	return m.slowly(func() error {
		for _, session := range sessions {
			session.Close()
		}
		return nil
	})
}
