package hsmpool_test

import (
	"crypto/rand"
	"fmt"
	"log/slog"
	mathrand "math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/emmansun/gmsm/sm2"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

// A model is a device on synctest's clock. It begins at most tps signatures a second,
// in order of arrival, and each takes its latency, give or take the share that is its jitter.
type model struct {
	tps     int
	latency time.Duration
	jitter  float64
	login   time.Duration

	connected atomic.Bool
	mu        sync.Mutex
	random    mathrand.PCG
	nextStart time.Time
	hangs     int             // so many of the next signatures hang
	over      <-chan struct{} // the test
	calls     int
	genuine   bool // or it signs only self-tests, which saves most of a test's time
}

func (m *model) String() string {
	return fmt.Sprintf("%d a second, %s ± %.0f%%", m.tps, m.latency, 100*m.jitter)
}

func (m *model) change(f func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	f()
}

func (m *model) Connect() error { m.connected.Store(true); return nil }
func (m *model) Disconnect()    { m.connected.Store(false) }
func (*model) Close()           {}

func (m *model) OpenSession() (hsmpool.Session, error) {
	time.Sleep(m.login)
	return m, nil
}

func (m *model) Sign(message []byte) ([]byte, error) {
	m.mu.Lock()
	wait := max(time.Until(m.nextStart), 0)
	m.nextStart = time.Now().Add(wait + time.Second/time.Duration(m.tps))
	wait += time.Duration(float64(m.latency) * (1 + m.jitter*(2*mathrand.New(&m.random).Float64()-1)))
	m.calls++
	answer, over := time.After(wait), m.over
	if m.hangs > 0 {
		m.hangs, answer = m.hangs-1, nil
	}
	m.mu.Unlock()
	select {
	case <-answer:
	case <-over:
	}
	if !m.genuine && string(message[:16]) != "QIFENG-SELF-TEST" {
		return []byte{0x30, 6, 2, 1, 1, 2, 1, 1}, nil
	}
	return bankKey.Sign(rand.Reader, message, sm2.DefaultSM2SignerOpts)
}

func (m *model) member(sessions int) hsmpool.Member {
	return hsmpool.Member{Name: "model", Device: m, Sessions: sessions, Form: hsmpool.Form{Input: hsmpool.Message, Output: hsmpool.DER}}
}

func poolOf(t *testing.T, sessions int, models ...*model) *hsmpool.Pool {
	var members []hsmpool.Member
	for _, m := range models {
		m.change(func() { m.over = t.Context().Done() })
		members = append(members, m.member(sessions))
	}
	pool := testkit.Must(hsmpool.OpenPool(public, hsmpool.PoolOptions{SkipVerify: !models[0].genuine, Logger: slog.New(slog.DiscardHandler)}, members...))
	t.Cleanup(pool.Close)
	return pool
}

// gateway is a batcher with the default 32 sessions on each device.
func gateway(t *testing.T, models ...*model) *hsmpool.Batcher {
	return start(t, hsmpool.Options{InFlight: 32 * len(models)}, poolOf(t, 32, models...))
}

// fixed is a batcher with no pool, which gives the device so many calls at once.
func fixed(t *testing.T, sessions int, m *model) *hsmpool.Batcher {
	return start(t, hsmpool.Options{InFlight: sessions}, direct{m})
}

type direct struct{ *model }

func (direct) Key() *envelope.PublicKey { return public }
func (direct) Ready() error             { return nil }

func (d direct) Sign(message []byte) (envelope.Signature, error) {
	_, err := d.model.Sign(message)
	return envelope.Signature{}, err
}

type latencies []time.Duration // sorted

func (l latencies) p99() time.Duration   { return l[len(l)*99/100] }
func (l latencies) worst() time.Duration { return l[len(l)-1] }

// drive asks for seals at random moments, the same in each run, and checks that each is answered once.
func drive(t *testing.T, perSecond, seals int, batchers ...*hsmpool.Batcher) latencies {
	random, took, answers := mathrand.New(mathrand.NewPCG(1, 2)), make(latencies, seals), make([]atomic.Int32, seals)
	var pending sync.WaitGroup
	for i := range seals {
		time.Sleep(time.Duration(random.ExpFloat64() * float64(time.Second) / float64(perSecond)))
		asked := time.Now()
		pending.Add(1)
		if err := batchers[random.IntN(len(batchers))].Submit(envelope.Digest{}, func(_ []byte, err error) {
			if n := answers[i].Add(1); err != nil || n != 1 {
				t.Errorf("answer %d to seal %d: %v", n, i, err)
			}
			took[i] = time.Since(asked)
			pending.Done()
		}); err != nil {
			t.Fatal(err)
		}
	}
	pending.Wait()
	slices.Sort(took)
	return took
}
