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
)

// supervise does everything to a device but sign, until ctx ends. It starts
// from the outcome of the first attempt to bring the device up.
func (m *member) supervise(ctx context.Context, err error) {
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

// bringUp makes the device healthy, with one tested session.
func (m *member) bringUp() (err error) {
	if m.locked(func() { err = m.checkThreads() }); err != nil {
		return err
	}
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
	session, err := within(m, slowCallFactor*m.Timeout, func() (Session, error) {
		session, err := m.Device.OpenSession()
		if err != nil {
			return nil, err
		}
		if err := m.pool.selfTest(m.Form, session, m.pool.key); err != nil {
			session.Close()
			return nil, err
		}
		return session, nil
	}, func(session Session) {
		if session != nil {
			session.Close()
		}
	})
	if err == nil {
		m.locked(func() { m.busy++ })
		m.release(session, nil)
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
	var session Session
	m.locked(func() {
		if m.available() && time.Since(m.lastSigned) >= probeInterval {
			session = m.take()
		}
	})
	if session != nil {
		_, err := within(m, m.Timeout, func() (Session, error) { return session, m.pool.selfTest(m.Form, session, m.pool.key) }, Session.Close)
		if errors.Is(err, errHung) { // nothing else is signing that could vouch for it
			m.locked(func() { m.fail(err) })
		}
		m.release(session, err)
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
	var quiet bool
	m.locked(func() { quiet = m.stuck == 0 })
	if quiet {
		_ = m.slowly(func() error { m.Device.Disconnect(); return nil })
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
