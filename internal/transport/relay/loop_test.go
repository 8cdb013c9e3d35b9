package relay_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"runtime"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/envelope/sse"
	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/internal/test/relaykit"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/internal/transport/relay"
)

type sourceFunc func(relay.Driver) (*envelope.Event, *relay.End)

func (f sourceFunc) Next(d relay.Driver) (*envelope.Event, *relay.End) { return f(d) }
func (sourceFunc) Close()                                              {}

func newStream(sealer *relay.Sealer) *relay.Stream {
	return testkit.Must(sealer.Stream(envelope.Head{AppID: "a"}, nil))
}

func TestLeavingWithEverythingIsNoAbort(t *testing.T) {
	sealer, _ := relaykit.Sealer(t, hsmpool.Options{})
	for range 50 {
		ctx, leave := context.WithCancel(t.Context())
		end, err := relaykit.Relay(ctx, newStream(sealer), relay.Ended(relay.Complete), func(data []byte) {
			if bytes.Contains(data, []byte("bank.stream-completed")) {
				leave()
			}
		})
		if leave(); end != relay.Complete {
			t.Fatal(end, err)
		}
	}
}

func TestAStepThatWaitsHoldsUpNoOtherStream(t *testing.T) {
	for announced, patience := range map[bool]time.Duration{true: 0, false: time.Second} {
		synctest.Test(t, func(t *testing.T) {
			sealer, _ := relaykit.Sealer(t, hsmpool.Options{})
			var slow sync.WaitGroup
			for range 2 * runtime.GOMAXPROCS(0) {
				slow.Go(func() {
					if end, err := relaykit.Relay(t.Context(), newStream(sealer), sourceFunc(func(d relay.Driver) (*envelope.Event, *relay.End) {
						if announced {
							d.StepAside()
						}
						time.Sleep(time.Hour)
						return nil, relay.Complete
					}), relaykit.Discard); end != relay.Complete {
						t.Error(end, err)
					}
				})
			}
			synctest.Wait()
			began := time.Now()
			if end, _ := relaykit.Relay(t.Context(), newStream(sealer), relay.Ended(relay.Complete), relaykit.Discard); end != relay.Complete || time.Since(began) > patience {
				t.Errorf("announced: %v: the other stream ended with %v after %v", announced, end, time.Since(began))
			}
			slow.Wait()
			time.Sleep(time.Second)
		})
	}
}

// erratic counts to n, and on the way rests, steps aside and is woken for nothing.
func erratic(random *rand.Rand, n int) sourceFunc {
	next := 0
	return func(d relay.Driver) (*envelope.Event, *relay.End) {
		switch random.IntN(12) {
		case 0:
			go d.Wake()
			return nil, nil
		case 1:
			d.Wake()
			return nil, nil
		case 2:
			d.StepAside()
			runtime.Gosched()
		case 3:
			go d.StepAside()
			go d.Wake()
		}
		if next++; next > n {
			return nil, relay.Complete
		}
		return &envelope.Event{Event: sse.Event{Data: strconv.AppendInt(nil, int64(next), 10)}}, nil
	}
}

// The batcher's queue is shorter than a turn, so that runs are also refused.
func TestEveryStreamArrivesWholeHoweverItIsStepped(t *testing.T) {
	sealer, key := relaykit.Sealer(t, hsmpool.Options{Queue: 24})
	var streams sync.WaitGroup
	for seed := range uint64(60) {
		streams.Go(func() {
			const events = 100
			var sealed bytes.Buffer
			end, err := relaykit.Relay(t.Context(), newStream(sealer), erratic(rand.New(rand.NewPCG(seed, 0)), events), func(data []byte) { sealed.Write(data) })
			if err = errors.Join(err, countsTo(events, key, &sealed)); end != relay.Complete || err != nil {
				t.Errorf("seed %d: %v, %v", seed, end, err)
			}
		})
	}
	streams.Wait()
}

func countsTo(n int, bank *envelope.PublicKey, sealed io.Reader) error {
	verifier := envelope.Verifier{Keys: envelope.NewKeyring(envelope.TrustedKey{Key: bank}), AppID: "a", RequestDigest: new(envelope.Digest)}
	events := verifier.Stream(sealed)
	for due := 1; ; due++ {
		event, err := events.Next()
		if errors.Is(err, io.EOF) && due == n+1 {
			return nil
		} else if err != nil || string(event.Data) != strconv.Itoa(due) {
			return fmt.Errorf("event %d is wrong: %w", due, err)
		}
	}
}

// As behind an upstream that floods its stream with comments.
func TestAStreamThatIsAlwaysWokenForNothingHoldsUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sealer, _ := relaykit.Sealer(t, hsmpool.Options{})
		ctx, cancel := context.WithCancelCause(t.Context())
		defer cancel(nil)
		steps := 0
		_, _ = relaykit.Relay(ctx, newStream(sealer), sourceFunc(func(d relay.Driver) (*envelope.Event, *relay.End) {
			switch steps++; steps {
			case 2: // its own head has left
				other := relay.Lone(sse.Event{Data: []byte("1")}, relay.Complete)
				newStream(sealer).Relay(ctx, cancel, relaykit.Receiver(relaykit.Discard), other, time.Minute, func(*relay.End, error) {})
			case 1000:
				if sealer.Events.Load() == 0 {
					t.Error("the other stream's event has not been submitted")
				}
				return nil, relay.Complete
			}
			d.Wake()
			return nil, nil
		}), relaykit.Discard)
		time.Sleep(time.Second)
	})
}
