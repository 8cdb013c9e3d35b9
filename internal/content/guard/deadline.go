package guard

import (
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/transport/relay"
)

// A timedSource can be waited on until a deadline. Such a wait takes a goroutine, and no other does.
type timedSource struct {
	source    relay.Source
	interrupt func()
	pending   chan arrival // of a wait that is still under way
}

type arrival struct {
	event *envelope.Event
	end   *relay.End
}

// next is relay.Source's Next, but also returns nothing at the deadline, unless that is zero.
func (s *timedSource) next(wait bool, deadline time.Time) (*envelope.Event, *relay.End) {
	if s.pending == nil {
		event, end := s.source.Next(wait && deadline.IsZero())
		if event != nil || end != nil || !wait {
			return event, end
		}
		pending := make(chan arrival, 1)
		go func() {
			event, end := s.source.Next(true)
			pending <- arrival{event, end}
		}()
		s.pending = pending
	}
	if !wait && len(s.pending) == 0 {
		return nil, nil
	}
	var expired <-chan time.Time
	if wait && !deadline.IsZero() {
		expired = time.After(time.Until(deadline))
	}
	select {
	case got := <-s.pending:
		s.pending = nil
		return got.event, got.end
	case <-expired:
		return nil, nil
	}
}

// Close implements relay.Source. No source may be closed while it is read.
func (s *timedSource) Close() {
	if s.pending != nil {
		s.interrupt()
		<-s.pending
		s.pending = nil
	}
	s.source.Close()
}
