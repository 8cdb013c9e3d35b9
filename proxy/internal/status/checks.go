package status

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"
)

// Store names the check whose duration is the ledger's lag.
const Store = "store"

// patience is how long a try may take. Not every store heeds a context, so it is also judged from outside.
const patience = 5 * time.Second

var (
	errUntried = errors.New("not tried yet")
	errSlow    = fmt.Errorf("no answer in %s", patience)
)

// A Check tries something without which calls are refused. Checks run on a
// timer, so that asking for readiness costs a dependency nothing.
type Check struct {
	Name     string
	Interval time.Duration
	Try      func(context.Context) error
}

type check struct {
	Check

	mu    sync.Mutex
	began time.Time // of the try under way, or zero
	took  time.Duration
	err   error
}

func (c *check) try(ctx context.Context, log *slog.Logger) {
	c.mu.Lock()
	c.began = time.Now()
	c.mu.Unlock()
	limited, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	err := c.Try(limited)

	c.mu.Lock()
	failed := c.err != nil && !errors.Is(c.err, errUntried)
	c.began, c.took, c.err = time.Time{}, time.Since(c.began), err
	c.mu.Unlock()
	switch {
	case ctx.Err() != nil:
	case err != nil && !failed:
		log.Error("a readiness check fails", "check", c.Name, "error", err)
	case err == nil && failed:
		log.Info("a readiness check passes again", "check", c.Name)
	}
}

// latest counts a try that is under way, once it has taken longer than the last.
func (c *check) latest() (time.Duration, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.began.IsZero() {
		return c.took, c.err
	}
	waited := time.Since(c.began)
	if waited > patience {
		return waited, errSlow
	}
	return max(waited, c.took), c.err
}

// Health is the outcome of one check.
type Health struct {
	Name  string `json:"name"`
	Error string `json:"error,omitempty"`
}

// Health returns every check's. The gateway is ready if none has an error.
func (m *Monitor) Health() []Health { return m.health(m.state()) }

func (m *Monitor) health(s State) []Health {
	all := []Health{{Name: "listener"}}
	if s.Stopping {
		all[0].Error = "the gateway is stopping"
	}
	for _, c := range m.checks {
		_, err := c.latest()
		all = append(all, Health{c.Name, text(err)})
	}
	if s.Loading {
		all = append(all, Health{"catalogue", "the gathered servers are being polled for the first time"})
	} else if s.Gathers { // a server that is down is so for every gateway, and taking them all out would help nobody
		all = append(all, Health{Name: "catalogue"})
	}
	return all
}

func (m *Monitor) ledgerLag() (lag time.Duration) {
	for _, c := range m.checks {
		if c.Name == Store {
			lag, _ = c.latest()
		}
	}
	return lag
}

func text(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}
