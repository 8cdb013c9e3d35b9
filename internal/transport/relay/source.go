package relay

import (
	"context"
	"fmt"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/transport/sock"
)

// A Source yields the events of one stream, and never waits for one.
type Source interface {
	// Next returns the next event, which holds until the next call, or else how the stream ended.
	// It returns neither when it has nothing at hand, or has given enough for one step, and then sees
	// to it that the driver is woken. The driver is always the same, and also asks when a context has ended.
	Next(Driver) (*envelope.Event, *End)
	Close()
}

// A Driver is what takes a Source's events.
type Driver interface {
	// Wake has Next called again. It does not block.
	Wake()
	// StepAside must precede any wait within Next, such as for the ledger.
	StepAside()
}

// A Waiter is the Driver of a goroutine that has nothing else to do.
type Waiter struct{ sock.Bell }

// NewWaiter returns one whose Bell is to be waited for.
func NewWaiter() Waiter { return Waiter{sock.NewBell()} }

// StepAside implements Driver.
func (Waiter) StepAside() {}

// Awaiting returns a function that waits for each of a source's events in turn, or for its end. The source must end with ctx.
func Awaiting(ctx context.Context, source Source) func() (*envelope.Event, *End) {
	w, cancelled := NewWaiter(), ctx.Done()
	return func() (*envelope.Event, *End) {
		for {
			if event, end := source.Next(w); event != nil || end != nil {
				return event, end
			}
			select {
			case <-w.Bell:
			case <-cancelled:
				cancelled = nil
			}
		}
	}
}

// An End is a stream's reason, and for the log, its cause.
type End struct {
	Reason envelope.Reason
	Cause  error
}

func (e *End) Error() string { return fmt.Sprintf("%s: %v", e.Reason, e.Cause) }

// Complete is the End of a stream that reached the protocol's own ending.
var Complete = &End{Reason: envelope.ReasonComplete}
