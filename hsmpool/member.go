package hsmpool

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"time"
)

const (
	slowCallFactor = 5 // of the timeout, for connecting and logging in
	// spareCalls may hang on top of one for each session. Then the device gets
	// no more until some return, so it holds at most twice its sessions in
	// threads, and these.
	spareCalls = 8
	hangsInRow = 2 // take a device out
	// How long the pool keeps to fewer sessions, once the device had no room.
	shrinkTime = 30 * time.Second
)

var (
	errHung       = errors.New("the device did not answer in time")
	errNotStarted = errors.New("the device has not been tested")
)

// A member is a device's sessions and health.
type member struct {
	Member
	pool *Pool
	log  *slog.Logger
	wake chan struct{} // the supervisor's

	// Guarded by pool.mu.
	fault      error     // why it is out; nil while healthy
	idle       []Session // oldest first, so that none goes stale
	spoilt     []Session // for the supervisor to close
	busy       int
	late       int  // of the busy
	stuck      int  // calls past their deadline, each holding a thread
	hangs      int  // since the last success
	stillHeld  bool // it was taken out under a hung call, and so not disconnected
	lastSigned time.Time
	growAfter  time.Time
	window     window
	step       string // of bringing it up, for the log
}

func newMember(p *Pool, m Member) *member {
	m.Timeout = cmp.Or(m.Timeout, 2*time.Second)
	return &member{Member: m, pool: p, log: p.options.Logger.With("device", m.Name), wake: make(chan struct{}, 1), fault: errNotStarted}
}

func (m *member) locked(f func()) {
	m.pool.mu.Lock()
	defer m.pool.mu.Unlock()
	f()
}

func (m *member) mayCall() bool   { return m.stuck < m.Sessions+spareCalls }
func (m *member) available() bool { return m.fault == nil && len(m.idle) > 0 && m.mayCall() }

func (m *member) suspect() bool    { return m.late > 0 || m.hangs > 0 }
func (m *member) usefulCalls() int { return min(m.window.calls(), m.Sessions) }

// take needs the lock, and an available member.
func (m *member) take() *call {
	session := m.idle[0]
	m.idle = m.idle[1:]
	m.busy++
	return &call{member: m, session: session, company: m.busy, lateAfter: m.window.lateAfter()}
}

// release takes back a call's session, and acts on how the call went. It needs the lock.
func (m *member) release(c *call, err error) {
	defer m.pool.hedge()
	m.busy--
	if c.ended = true; c.late {
		m.late--
	}
	m.pool.changed.Broadcast()
	if c.refused { // so a device that refuses everything is still probed
		m.idle = append(m.idle, c.session)
		return
	} else if err == nil {
		m.idle, m.hangs, m.lastSigned = append(m.idle, c.session), 0, time.Now()
		m.window.observe(c.took, c.company)
		return
	}

	if errors.Is(err, errHung) {
		m.hangs++ // the session is closed if its call ever returns
	} else {
		m.spoilt = append(m.spoilt, c.session)
	}
	switch {
	case errors.Is(err, ErrDeviceLost), errors.Is(err, ErrPIN), errors.Is(err, errWrongSignature):
		m.fail(err)
	case m.hangs >= hangsInRow, m.hangs > 0 && len(m.idle)+m.busy == 0:
		m.fail(err)
	case errors.Is(err, ErrSessionLimit):
		m.growAfter = time.Now().Add(shrinkTime)
	}
	m.log.Debug("a call failed", "error", err)
	nudge(m.wake)
}

// fail stops new calls. It needs the lock.
func (m *member) fail(err error) {
	if m.fault == nil {
		m.pool.lastHealthy = time.Now()
		m.pool.changed.Broadcast()
	}
	if m.fault == nil || errors.Is(err, ErrPIN) {
		m.fault = err
	}
}

// within makes a device call under a deadline. A call into C cannot be
// interrupted, so a late one is left to finish, and then to tidy up.
func within[T any](m *member, timeout time.Duration, call func() (T, error), tidy func(T)) (T, error) {
	type result struct {
		value T
		err   error
	}
	done, abandoned := make(chan result), make(chan struct{})
	go func() {
		value, err := call()
		select {
		case done <- result{value, err}:
		case <-abandoned:
			tidy(value)
			m.locked(func() { m.stuck-- })
			m.pool.changed.Broadcast()
			nudge(m.wake)
		}
	}()
	timer := time.NewTimer(timeout)
	defer timer.Stop()
	select {
	case r := <-done:
		return r.value, r.err
	case <-timer.C:
		m.locked(func() { m.stuck++ })
		close(abandoned)
		return *new(T), fmt.Errorf("%w (%s)", errHung, timeout)
	}
}

// slowly makes a call that returns no session.
func (m *member) slowly(call func() error) error {
	_, err := within(m, slowCallFactor*m.Timeout, func() (struct{}, error) { return struct{}{}, call() }, func(struct{}) {})
	return err
}
