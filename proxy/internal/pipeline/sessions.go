package pipeline

import (
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/transport/relay"
)

var (
	endOnShutdown = &relay.End{Reason: envelope.ReasonUnavailable, Cause: errors.New("the gateway is stopping")}
	endOverdue    = &relay.End{Reason: envelope.ReasonUnavailable, Cause: errors.New("the gateway stopped before the call had finished")}
)

// LastWord is how long a call that outlasts a stop's grace has to tell its caller.
const LastWord = time.Second

// sessions are those that have not finished, for what befalls them all.
type sessions struct {
	mu   sync.Mutex
	open map[*session]struct{}
}

func (all *sessions) add(s *session) {
	all.mu.Lock()
	all.open[s] = struct{}{}
	if all.mu.Unlock(); s.overdue.Err() != nil {
		s.endOverdue()
	}
}

func (all *sessions) remove(s *session) {
	all.mu.Lock()
	defer all.mu.Unlock()
	delete(all.open, s)
}

func (all *sessions) each(do func(*session)) {
	all.mu.Lock()
	open := slices.Collect(maps.Keys(all.open))
	all.mu.Unlock()
	for _, s := range open {
		do(s)
	}
}

// abortStreams is for a signer that is gone, without which no stream can be ended.
func (all *sessions) abortStreams(cause error) {
	all.each(func(s *session) {
		if s.stream.Load() != nil {
			s.dropClient(cause)
		}
	})
}

// endIfDraining ends a stream once the gateway is stopping.
func (s *session) endIfDraining() {
	switch {
	case s.stream.Load() == nil, s.draining.Err() == nil:
	case s.delivery.Load() != nil: // the recording has the grace, and another gateway may serve it meanwhile
		s.withdraw(endOnShutdown)
	default:
		s.cancelUpstream(endOnShutdown)
	}
}

// endOverdue ends the call at the end of a stop's grace: first its upstream's part, and then the rest.
func (s *session) endOverdue() {
	s.withdraw(endOverdue)
	time.AfterFunc(LastWord, func() { s.cancel(endOverdue) })
}
