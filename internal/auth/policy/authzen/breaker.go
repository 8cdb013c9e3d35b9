package authzen

import (
	"errors"
	"sync"
	"time"
)

var errOpen = errors.New("the PDP is not being asked, after failing several times in a row")

type outcome int

const (
	succeeded outcome = iota
	failed
	inconclusive
)

// A breaker opens after limit failures in a row. After each pause it lets one
// probe through, and only a probe's success closes it.
type breaker struct {
	limit int
	pause time.Duration

	mu       sync.Mutex
	failures int
	retryAt  time.Time
	probing  bool
}

// admit must be followed by record, unless it fails.
func (b *breaker) admit() (probe bool, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.failures < b.limit {
		return false, nil
	} else if b.probing || time.Now().Before(b.retryAt) {
		return false, errOpen
	}
	b.probing = true
	return true, nil
}

func (b *breaker) record(probe bool, result outcome) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if probe {
		b.probing = false
	} else if b.failures >= b.limit {
		return // it began before the breaker opened
	}
	switch result {
	case succeeded:
		b.failures = 0
	case failed:
		b.failures++
		b.retryAt = time.Now().Add(b.pause)
	}
}
