package hsmpool_test

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/emmansun/gmsm/sm2"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

// slowSigner is a software key that takes its time, and counts.
type slowSigner struct {
	hsmpool.Signer
	delay time.Duration
	err   error
	calls atomic.Int64
}

func newSigner(delay time.Duration) *slowSigner {
	return &slowSigner{Signer: testkit.Must(hsmpool.Software(testkit.Must(sm2.GenerateKey(rand.Reader)))), delay: delay}
}

func (s *slowSigner) Sign(message []byte) (envelope.Signature, error) {
	s.calls.Add(1)
	time.Sleep(s.delay)
	return testkit.Must(s.Signer.Sign(message)), s.err
}

func start(t *testing.T, options hsmpool.Options, signer hsmpool.Signer) *hsmpool.Batcher {
	b := testkit.Must(hsmpool.NewBatcher(options, hsmpool.ScheduledSigner{Signer: signer}))
	t.Cleanup(b.Close)
	return b
}

type seal struct {
	KeyID string `json:"key_id"`
	Size  int
}

// sealAll seals n responses at once, verifies each, and returns their seals.
func sealAll(t *testing.T, b *hsmpool.Batcher, key *envelope.PublicKey, n int) []seal {
	t.Helper()
	verifier := envelope.Verifier{Keys: envelope.NewKeyring(envelope.TrustedKey{Key: key}), Evidence: true}
	seals := make([]seal, n)
	var pending sync.WaitGroup
	for i := range seals {
		response, chainHash, _ := envelope.NewResponse(envelope.Head{AppID: "a", Status: 200}, nil, nil)
		pending.Add(1)
		if err := b.Submit(chainHash, func(record []byte, err error) {
			defer pending.Done()
			response.SetSeal(record)
			_, _, verifyErr := verifier.Response(response)
			if err := errors.Join(err, verifyErr, json.Unmarshal(record, &seals[i])); err != nil {
				t.Errorf("seal %d: %v", i, err)
			}
		}); err != nil {
			t.Fatal(err)
		}
	}
	pending.Wait()
	return seals
}

func TestLoneSealsAreSignedAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		signer, began := newSigner(0), time.Now()
		b := start(t, hsmpool.Options{}, signer)
		for range 10 {
			sealAll(t, b, signer.Key(), 1)
		}
		if waited := time.Since(began); waited != 0 {
			t.Errorf("waited %s on the fake clock", waited)
		}
	})
}

func TestWhatArrivesMeanwhileSharesASignature(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		signer := newSigner(8 * time.Millisecond)
		seals := sealAll(t, start(t, hsmpool.Options{InFlight: 1, BatchSize: 400}, signer), signer.Key(), 1000)
		if calls := signer.calls.Load(); calls > 4 || seals[500].Size != 400 {
			t.Errorf("%d signatures, with a batch of %d", calls, seals[500].Size)
		}
	})
}

func TestBatchSizeOneSignsEachSealWithSeveralInFlight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		signer, began := newSigner(8*time.Millisecond), time.Now()
		sealAll(t, start(t, hsmpool.Options{InFlight: 4, BatchSize: 1}, signer), signer.Key(), 12)
		if calls, took := signer.calls.Load(), time.Since(began); calls != 12 || took != 3*signer.delay {
			t.Errorf("%d signatures in %s on the fake clock", calls, took)
		}
	})
}

// offer submits at a steady rate for one second, and waits for the seals.
func offer(t *testing.T, b *hsmpool.Batcher, perSecond int) {
	var pending sync.WaitGroup
	for range perSecond {
		pending.Add(1)
		if err := b.Submit(envelope.Digest{}, func([]byte, error) { pending.Done() }); err != nil {
			t.Fatal(err)
		}
		time.Sleep(time.Second / time.Duration(perSecond))
	}
	pending.Wait()
}

func TestBatchesGrowAsTheSignerSlows(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		previous := int64(math.MaxInt64)
		for _, delay := range []time.Duration{2 * time.Millisecond, 20 * time.Millisecond, 200 * time.Millisecond} {
			signer := newSigner(delay)
			offer(t, start(t, hsmpool.Options{InFlight: 4}, signer), 2000)
			if calls := signer.calls.Load(); calls > previous/2 {
				t.Errorf("at %s a call: %d signatures, after %d", delay, calls, previous)
			}
			previous = signer.calls.Load()
		}
	})
}

func TestRateCapIsKeptByLargerBatches(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		signer, began := newSigner(8*time.Millisecond), time.Now()
		offer(t, start(t, hsmpool.Options{InFlight: 32, MaxRate: 50}, signer), 2000)
		if calls, took := signer.calls.Load(), time.Since(began); calls < 45 || calls > 52 || took > 1050*time.Millisecond {
			t.Errorf("%d signatures in %s on the fake clock", calls, took)
		}
	})
}

func TestFullQueueIsOverloaded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := start(t, hsmpool.Options{InFlight: 1, Queue: 4}, newSigner(time.Second))
		var done atomic.Int64
		submit := func() error { return b.Submit(envelope.Digest{}, func([]byte, error) { done.Add(1) }) }
		for i := range 5 { // the first goes to the signer
			if err := submit(); err != nil {
				t.Fatal(err)
			}
			synctest.Wait()
			if err := b.Ready(); errors.Is(err, hsmpool.ErrOverloaded) != (i >= 2) {
				t.Errorf("with %d queued, Ready gave %v", i, err)
			}
		}
		if err := submit(); !errors.Is(err, hsmpool.ErrOverloaded) {
			t.Errorf("got %v", err)
		}
		b.Close()
		if err := submit(); done.Load() != 5 || !errors.Is(err, hsmpool.ErrUnavailable) {
			t.Errorf("after Close: %d done, and %v", done.Load(), err)
		}
	})
}

func TestSignersErrorReachesTheCaller(t *testing.T) {
	signer, got := newSigner(0), make(chan error)
	signer.err = errors.New("broken")
	err := start(t, hsmpool.Options{}, signer).Submit(envelope.Digest{}, func(record []byte, err error) {
		if record != nil {
			t.Error("got a seal")
		}
		got <- err
	})
	if err != nil || !errors.Is(<-got, signer.err) {
		t.Errorf("Submit gave %v, or the signer's error was lost", err)
	}
}

func TestNewestValidKeySigns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		old, next, now := newSigner(0), newSigner(0), time.Now()
		b := testkit.Must(hsmpool.NewBatcher(hsmpool.Options{},
			hsmpool.ScheduledSigner{Signer: old, Validity: envelope.Validity{NotAfter: now.Add(2 * time.Hour)}},
			hsmpool.ScheduledSigner{Signer: next, Validity: envelope.Validity{NotBefore: now.Add(time.Hour), NotAfter: now.Add(3 * time.Hour)}}))
		defer b.Close()
		sealAll(t, b, old.Key(), 1)
		time.Sleep(90 * time.Minute)
		sealAll(t, b, next.Key(), 1)
		time.Sleep(2 * time.Hour)
		if err := b.Ready(); !errors.Is(err, hsmpool.ErrUnavailable) {
			t.Errorf("with no valid key: %v", err)
		}
	})
}
