package mcpcodec

import (
	"bytes"
	"container/list"
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
	"github.com/qifeng-gateway/qifeng/internal/retry"
	"github.com/qifeng-gateway/qifeng/internal/transport/upstream"
)

const (
	// sideWait is how long a call waits for the side stream's head, which some servers send only with an event.
	sideWait = time.Second
	// sideLinger keeps the stream open between a caller's calls, for the latest maxLingering callers.
	sideLinger   = 30 * time.Second
	maxLingering = 256
	// maxAside bounds the messages that wait for one flight, and the questions that wait for theirs to be found.
	maxAside = 64
	// askersLife is how long a call is taken to wait for its question, or to run on after it was given up.
	askersLife = 30 * time.Second
)

// A side is a session's GET stream, on which a server sends what it ties to no request.
// That is news, but the TypeScript SDK also sends a tool's questions and progress there unless it is told otherwise.
type side struct {
	stop  context.CancelFunc
	open  chan struct{} // closed once there is no more to wait for
	users int

	place  *list.Element // among the lingering, while it has no users
	linger *time.Timer
}

// watch has the side stream open until unwatch is called, with mu held.
func (s *session) watch(ctx context.Context) (unwatch func()) {
	s.mu.Lock()
	if s.noSide || s.ended {
		s.mu.Unlock()
		return func() {}
	}
	if s.side == nil {
		s.side = s.openSide()
	}
	stream := s.side
	stream.users++
	s.stopLingeringLocked()
	s.mu.Unlock()

	retry.Await(ctx, stream.open) // a caller that has left is noticed next
	return func() {
		if stream.users--; stream.users == 0 && s.side == stream {
			s.lingerLocked()
		}
	}
}

func (s *session) openSide() *side {
	ctx, stop := context.WithCancel(context.Background())
	stream := &side{stop: stop, open: make(chan struct{})}
	opened := sync.OnceFunc(func() { close(stream.open) })
	go func() {
		defer time.AfterFunc(sideWait, opened).Stop()
		defer opened()
		s.followSide(ctx, opened)
	}()
	return stream
}

func (s *session) lingerLocked() {
	if s.lingering.Len() == maxLingering {
		s.lingering.Front().Value.(*session).closeSideLocked()
	}
	place := s.lingering.PushBack(s)
	s.side.place, s.side.linger = place, time.AfterFunc(sideLinger, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.side != nil && s.side.place == place {
			s.closeSideLocked()
		}
	})
}

func (s *session) stopLingeringLocked() {
	if stream := s.side; stream.place != nil {
		stream.linger.Stop()
		s.lingering.Remove(stream.place)
		stream.place = nil
	}
}

func (s *session) closeSideLocked() {
	if s.side != nil {
		s.stopLingeringLocked()
		s.side.stop()
		s.side = nil
	}
}

// followSide opens the stream again whenever it breaks, until ctx ends or the server shows that it has none.
func (s *session) followSide(ctx context.Context, opened func()) {
	backoff := retry.Backoff{First: minRetry, Last: 5 * time.Second}
	for missed := false; ctx.Err() == nil; backoff.Wait(ctx) {
		response, err := s.send(ctx, http.MethodGet, nil)
		switch {
		case err != nil:
			opened()
		case response.IsStream():
			if opened(); missed {
				s.publish(mcp.AllListsChanged()...)
			}
			s.readSide(ctx, response)
		default:
			discard(response)
			if status := response.Status; !mayPass(status) {
				lost, _ := s.isLost(ctx, status)
				s.mu.Lock()
				defer s.mu.Unlock()
				s.noSide = !lost && ctx.Err() == nil
				return
			}
		}
		missed = true
	}
}

// mayPass is true of the statuses after which a server may yet open the stream.
func mayPass(status int) bool {
	return isBusy(status) || status == http.StatusUnauthorized || status == http.StatusConflict || status >= http.StatusInternalServerError
}

func (s *session) readSide(ctx context.Context, response *upstream.Response) {
	defer response.Close()
	for events := response.Events(s.client().MaxEvent); ; {
		event, err := events.Next()
		if err != nil {
			return
		}
		// Without a session, the stream may carry what belongs to other callers' calls.
		if m := mcp.ReadInbound(bytes.Clone(event.Data)); m.IsNews() {
			s.publish(m)
		} else if s.id != "" && !s.takeOwn(ctx, m, true) {
			s.route(m)
		}
	}
}

// A stray is a question that names no call, with the calls that could have asked it.
type stray struct {
	question mcp.Inbound
	suspects []*flight
	came     time.Time
}

// route gives a message to its flight. Logs name none, and are dropped.
func (s *session) route(m mcp.Inbound) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var running, parked []*flight
	for _, f := range s.flights {
		switch {
		case !m.Asks():
			if bytes.Equal(m.ProgressToken(), f.requestID) {
				f.offer(m)
			}
		case f.takesInput && f.state == "":
			running = append(running, f)
		case f.takesInput:
			parked = append(parked, f)
		}
	}
	if running == nil {
		running = parked
	}
	if m.Asks() {
		s.strays = append(s.strays, stray{m, running, time.Now()})
		s.placeStraysLocked()
	}
}

// placeStraysLocked puts a question only to the one call that is left of its suspects, since each
// call has its own guard and its own reader. If all of them may be waiting, none will end, so it is declined.
// It is declined too if the call that asked may be gone, which would leave another.
func (s *session) placeStraysLocked() {
	strays := s.strays
	s.strays = nil
	for _, q := range strays {
		q.suspects = slices.DeleteFunc(q.suspects, func(f *flight) bool { return f.landed })
		switch askerStays := time.Since(q.came) < askersLife && time.Since(s.abandoned) > askersLife; {
		case askerStays && len(q.suspects) == 1 && q.suspects[0].offer(q.question):
		case askerStays && len(q.suspects) > len(strays) && len(strays) < maxAside:
			s.strays = append(s.strays, q)
		default:
			s.tellLater(q.question.Decline())
		}
	}
}

func (f *flight) offer(m mcp.Inbound) (taken bool) {
	select {
	case f.aside <- m:
		f.feed.Load().wake()
		return true
	default:
		return false
	}
}
