// Package retry paces repeated attempts, and runs loops and waits that end with a context.
package retry

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"time"
)

// A Backoff doubles its pause from First up to Last.
type Backoff struct {
	First, Last time.Duration
	next        time.Duration
}

// Next returns half to all of the next pause, so that those who failed together do not come back together.
func (b *Backoff) Next() time.Duration {
	b.next = min(max(2*b.next, b.First), b.Last)
	return b.next/2 + rand.N(b.next/2+1)
}

// Wait sleeps for the Next pause. It reports whether ctx is still alive.
func (b *Backoff) Wait(ctx context.Context) bool { return Sleep(ctx, b.Next()) }

// Sleep ends early if ctx does, and reports whether that is still alive.
func Sleep(ctx context.Context, pause time.Duration) bool {
	Await(ctx, time.After(pause))
	return ctx.Err() == nil
}

// Nudge wakes a loop before its time, without waiting. The channel has room for one, so nudges that come together count once.
func Nudge(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

// Reset starts again from First.
func (b *Backoff) Reset() { b.next = 0 }

// Persist repeats a call that is safe to repeat, until it succeeds, fails with
// one of the verdicts, or has failed for the length of patience.
func Persist(ctx context.Context, patience time.Duration, call func() error, verdicts ...error) error {
	err := call()
	if err == nil {
		return nil
	}
	backoff, deadline := Backoff{First: 20 * time.Millisecond, Last: 500 * time.Millisecond}, time.Now().Add(patience)
	for err != nil && !slices.ContainsFunc(verdicts, func(verdict error) bool { return errors.Is(err, verdict) }) && time.Now().Before(deadline) && backoff.Wait(ctx) {
		err = call()
	}
	return err
}

// Every calls do at once, and then on each interval until ctx ends.
func Every(ctx context.Context, interval time.Duration, do func()) {
	for ticks := time.Tick(interval); ctx.Err() == nil; {
		do()
		Await(ctx, ticks)
	}
}

// Receive waits for a channel to give a value or be closed. If ctx ends first, it returns the cause.
func Receive[T any](ctx context.Context, from <-chan T) (value T, err error) {
	select {
	case value = <-from:
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	return value, err
}

// Send waits for a channel to take a value. If ctx ends first, it returns the cause.
func Send[T any](ctx context.Context, to chan<- T, value T) error {
	select {
	case to <- value:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Await reports whether a channel gave a value, or was closed, before ctx ended.
func Await[T any](ctx context.Context, from <-chan T) bool {
	_, err := Receive(ctx, from)
	return err == nil
}

// Background runs each loop until ctx ends or stop is called. Stop waits for them all.
func Background(ctx context.Context, loops ...func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	for _, run := range loops {
		running.Go(func() { run(ctx) })
	}
	return func() { cancel(); running.Wait() }
}
