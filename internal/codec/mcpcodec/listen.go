package mcpcodec

import (
	"context"
	"io"
	"sync/atomic"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
	"github.com/qifeng-gateway/qifeng/internal/retry"
	"github.com/qifeng-gateway/qifeng/internal/transport/upstream"
)

// maxNews is how far a listener may fall behind before its subscription is ended.
const maxNews = 1024

// A listener is a subscription, served from the news on its caller's session.
type listener struct {
	wants func(mcp.Inbound) bool
	news  chan *mcp.Inbound // closed to end it
	ended atomic.Bool
	feed  *feed
}

func (s *session) listen(ctx context.Context, out mcp.Outbound, deadline time.Time) (*upstream.Response, error) {
	events, interest := newFeed(ctx, deadline), out.Interest(s.greeting.Value())
	l := &listener{wants: interest.Matches(), news: make(chan *mcp.Inbound, maxNews), feed: events}
	events.ready = func() bool { return len(l.news) > 0 || l.ended.Load() }
	unwatch := s.watch(events.ctx)
	s.mu.Lock()
	if s.listeners == nil {
		s.listeners = map[*listener]bool{}
	}
	s.useLocked()
	s.listeners[l] = true
	lost := s.ended
	s.mu.Unlock()

	var err error
	if interest.Resources, err = s.subscribe(events.ctx, interest.Resources); lost {
		err = errTurnedAway
	}
	context.AfterFunc(events.ctx, func() {
		s.unsubscribe(interest.Resources)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.dismissLocked(l)
		unwatch()
		s.releaseLocked()
	})
	if err != nil {
		events.Close()
		return nil, err
	}
	out = out.Sent()
	events.unread = appendEvent(nil, interest.Acknowledge(out.ID))
	events.next = func(dst []byte) ([]byte, error) {
		news, err := retry.Receive(events.ctx, l.news)
		if err != nil {
			return dst, err
		} else if news == nil {
			return appendEvent(dst, mcp.EndOfListen(out.ID)), io.EOF
		}
		return appendEvent(dst, news.ForSubscription(out.ID)), nil
	}
	return new(upstream.Response).WithEvents(events), nil
}

func (s *session) publish(news ...mcp.Inbound) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := range news {
		for l := range s.listeners {
			if !l.wants(news[i]) {
				continue
			}
			select {
			case l.news <- &news[i]:
				l.feed.wake()
			default:
				s.dismissLocked(l)
			}
		}
	}
}

// dismissLocked ends a subscription gracefully, so that its client listens again.
func (s *session) dismissLocked(l *listener) {
	if s.listeners[l] {
		delete(s.listeners, l)
		close(l.news)
		l.ended.Store(true)
		l.feed.wake()
	}
}

// subscribe returns the resources that the server took, even with an error.
func (s *session) subscribe(ctx context.Context, resources []string) (taken []string, err error) {
	s.subscribing.Lock()
	defer s.subscribing.Unlock()
	if s.subscribers == nil {
		s.subscribers = map[string]int{}
	}
	for _, uri := range resources {
		ok := s.subscribers[uri] > 0
		if !ok {
			if ok, err = s.ask(ctx, mcp.Subscribe, call.Object{"uri": uri}); err != nil {
				break
			}
		}
		if ok {
			s.subscribers[uri]++
			taken = append(taken, uri)
		}
	}
	return taken, err
}

func (s *session) unsubscribe(resources []string) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	s.subscribing.Lock()
	defer s.subscribing.Unlock()
	for _, uri := range resources {
		if s.subscribers[uri]--; s.subscribers[uri] == 0 {
			delete(s.subscribers, uri)
			if _, err := s.ask(ctx, mcp.Unsubscribe, call.Object{"uri": uri}); err != nil {
				cancel() // news that nobody wants is dropped anyway
			}
		}
	}
}
