package hsmpool

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
)

// A Member is one device of a Pool. All of a pool's hold the same key.
type Member struct {
	Name   string
	Device Device
	Form   Form
	// Sessions is the most calls that the device gets at once. A Batcher keeps to
	// fewer while more would only queue in the device.
	Sessions int
	// Timeout is the deadline of a signature, 2 s by default. Connecting and
	// logging in get five times as long.
	Timeout time.Duration
	// Simulated is only passed on to its DeviceStatus.
	Simulated bool
}

// PoolOptions tune a Pool. A zero field takes its default.
type PoolOptions struct {
	// Patience is how long Sign waits for a device to come back, 10 s by default.
	Patience time.Duration
	// SkipVerify uses signatures without verifying each in software first.
	SkipVerify bool
	Logger     *slog.Logger
}

// A Pool is a Signer over one or more devices. It sends each message to the
// least busy, and to another too if that one is late. It fails over, and brings
// devices back without a restart.
type Pool struct {
	key         *envelope.PublicKey
	selfTest    selfTest
	options     PoolOptions
	members     []*member
	stop        context.CancelFunc
	supervisors sync.WaitGroup

	mu          sync.Mutex // also guards the members
	changed     sync.Cond
	lastHealthy time.Time // when a member was last taken out
	overdue     []*race   // each waits for a session on another device
	closed      bool
}

// OpenPool self-tests every device against key, and opens its sessions. A
// device that fails stops the start, unless it is merely out of reach and
// another is healthy.
func OpenPool(key *envelope.PublicKey, options PoolOptions, members ...Member) (*Pool, error) {
	for _, m := range members {
		if m.Sessions < 1 || m.Form.Input != Digest && m.Form.Input != Message || m.Form.Output != Raw && m.Form.Output != DER {
			return nil, fmt.Errorf("device %s needs sessions, an input and an output", m.Name)
		}
	}
	return settlePool(key, Form.SelfTest, options, members)
}

// A selfTest shows that a session uses the key, in the one way that its pool will.
type selfTest func(Form, Session, *envelope.PublicKey) error

func settlePool(key *envelope.PublicKey, test selfTest, options PoolOptions, members []Member) (*Pool, error) {
	options.Patience, options.Logger = cmp.Or(options.Patience, 10*time.Second), cmp.Or(options.Logger, slog.Default())
	p, err := openPool(key, test, options, members)
	if errors.Is(err, ErrPINInDoubt) { // settled now, or a process that is restarted would try it without end
		options.Logger.Info("the start is waiting to try a login once more", "pause", DoubtPause, "error", err)
		time.Sleep(DoubtPause)
		return openPool(key, test, options, members)
	}
	return p, err
}

func openPool(key *envelope.PublicKey, test selfTest, options PoolOptions, members []Member) (*Pool, error) {
	ctx, stop := context.WithCancel(context.Background())
	p := &Pool{key: key, selfTest: test, options: options, stop: stop}
	p.changed.L = &p.mu
	for _, m := range members {
		p.members = append(p.members, newMember(p, m))
	}

	unreachable := ErrUnavailable
	for _, m := range p.members {
		err := m.start(ctx)
		if err != nil && !errors.Is(err, ErrDeviceLost) && !errors.Is(err, errHung) {
			m.takeOut()
			p.Close()
			return nil, fmt.Errorf("device %s: %w", m.Name, err)
		} else if err != nil {
			m.takeOut()
			unreachable = fmt.Errorf("%w; device %s: %w", unreachable, m.Name, err)
		}
		p.supervisors.Go(func() { m.supervise(ctx, err) })
	}
	if p.Ready() != nil {
		p.Close()
		return nil, unreachable
	}
	return p, nil
}

// Close fails the calls that are waiting, and lets go of the devices.
func (p *Pool) Close() {
	p.mu.Lock()
	p.closed = true
	p.changed.Broadcast()
	p.mu.Unlock()
	p.stop()
	p.supervisors.Wait()
}

// Key implements Signer.
func (p *Pool) Key() *envelope.PublicKey { return p.key }

var errNoDevice = fmt.Errorf("%w: no device is healthy", ErrUnavailable)

// Ready implements Signer.
func (p *Pool) Ready() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed || !p.anyHealthy() {
		return errNoDevice
	}
	return nil
}

func (p *Pool) anyHealthy() bool {
	return slices.ContainsFunc(p.members, func(m *member) bool { return m.fault == nil })
}

// Sign implements Signer. Signing twice does no harm, so a failed message is
// tried again, elsewhere if it can be.
func (p *Pool) Sign(message []byte) (envelope.Signature, error) {
	signature, err := p.persist((*call).sign, message)
	if err != nil {
		return envelope.Signature{}, err
	}
	return envelope.Signature(signature), nil
}

// persist has one member after another use the key, until one succeeds or the pool's patience ends.
func (p *Pool) persist(use keyUse, input []byte) ([]byte, error) {
	input = bytes.Clone(input) // a late call reads it after this has returned
	var failed *member
	deadline := time.Now().Add(p.options.Patience)
	for failures := 0; ; failures++ {
		if failures > 1 { // a device may pass its self-test and still refuse this message
			time.Sleep(min(time.Duration(failures)*time.Millisecond, firstRetry))
		}
		c, err := p.acquire(failed, deadline)
		if err != nil {
			return nil, err
		}
		r := p.race(c, use, input)
		if r.err == nil {
			return r.output, nil
		}
		if failed == nil { // patience starts now, however long that first call hung
			deadline = time.Now().Add(p.options.Patience)
		}
		failed = r.failed
	}
}

func (p *Pool) acquire(failed *member, deadline time.Time) (*call, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for {
		// Messages that come late in an outage do not prolong it.
		if outageEnd := p.lastHealthy.Add(p.options.Patience); !p.anyHealthy() && outageEnd.Before(deadline) {
			deadline = outageEnd
		}
		wait := time.Until(deadline)
		if p.closed || wait <= 0 {
			return nil, fmt.Errorf("%w: no device used the key within %s", ErrUnavailable, p.options.Patience)
		}
		if m := p.leastBusy(failed); m != nil {
			return m.take(), nil
		}
		alarm := time.AfterFunc(wait, func() {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.changed.Broadcast()
		})
		p.changed.Wait()
		alarm.Stop()
	}
}

// leastBusy weighs each device's calls against its window. One that takes over twice as long
// as the quickest counts as busier by that much, since a wide window alone says nothing of speed.
func (p *Pool) leastBusy(failed *member) (best *member) {
	quickest := time.Hour
	for _, m := range p.members {
		if m.fault == nil {
			quickest = min(quickest, m.window.usual)
		}
	}
	var least float64
	for _, m := range p.members {
		load := (1 + float64(m.busy+m.stuck)/float64(m.usefulCalls())) * max(1, float64(m.window.usual)/float64(2*quickest))
		if m == failed || m.suspect() { // a last resort
			load += 1e12
		}
		if m.available() && (best == nil || load < least) {
			best, least = m, load
		}
	}
	return best
}
