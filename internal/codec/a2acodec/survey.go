package a2acodec

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
	"github.com/qifeng-gateway/qifeng/internal/retry"
	"github.com/qifeng-gateway/qifeng/internal/transport/upstream"
)

const (
	// A survey is made again after maxAge, or after minAge if a call has missed the agent.
	minAge, maxAge = time.Second, time.Minute
	// surveyTimeout keeps a server that does not answer inquiries from using up a call's time.
	surveyTimeout = 5 * time.Second
)

// A survey is what was found out about an agent at one time.
type survey struct {
	endpoint
	// unservable is set in place of an endpoint.
	unservable error
	// offered are the card's interfaces. blind says that there may be a card, which could not be read.
	offered []a2a.Interface
	blind   bool

	at      time.Time
	doubted atomic.Bool
}

func (s *survey) holds() bool {
	if s == nil {
		return false
	}
	age := time.Since(s.at)
	return age < minAge || age < maxAge && s.unservable == nil && !s.doubted.Load()
}

func notSent(err error) error { return fmt.Errorf("%w: %w", upstream.ErrNotSent, err) }

// current returns the latest survey. While one call renews it, the others go by the old one.
func (c *Codec) current(ctx context.Context, cause *upstream.Request, deadline time.Time) (*survey, error) {
	known := c.latest.Load()
	if known.holds() || known != nil && len(c.surveying) > 0 {
		return known, nil
	}
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	if retry.Send(ctx, c.surveying, struct{}{}) != nil {
		return nil, notSent(ctx.Err())
	}
	defer func() { <-c.surveying }()
	if known = c.latest.Load(); known.holds() {
		return known, nil
	}
	soon := time.Now().Add(min(surveyTimeout, time.Until(deadline)/2))
	card := c.decidingCard(ctx, cause, soon)
	if errors.Is(card.err, upstream.ErrNotSent) {
		return nil, card.err
	}
	fresh := c.survey(ctx, cause, card, known, soon)
	if ctx.Err() != nil { // its inquiries were cut, and showed nothing
		return nil, notSent(ctx.Err())
	}
	fresh.at = time.Now()
	c.latest.Store(fresh)
	return fresh, nil
}

// survey chooses an endpoint. An agent that is in trouble for a moment stays where the earlier survey found it.
func (c *Codec) survey(ctx context.Context, cause *upstream.Request, card sighting, earlier *survey, deadline time.Time) *survey {
	s := &survey{endpoint: c.configured(), offered: card.interfaces, blind: card.hidden}
	if s.blind && earlier != nil {
		s.offered, s.blind = earlier.offered, earlier.blind
	}
	named, unusable := c.named(s.offered)
	if s.offered == nil || len(named) > 0 && named[0].Binding == a2a.REST && named[0].path == c.base {
		return s
	}
	for _, candidate := range c.candidates(named) {
		if c.probe(ctx, candidate, cause, deadline).confirmed {
			s.endpoint = candidate
			return s
		}
	}
	switch {
	case earlier != nil && slices.Equal(earlier.offered, s.offered):
		s.endpoint, s.unservable = earlier.endpoint, earlier.unservable
	case slices.ContainsFunc(s.offered, func(i a2a.Interface) bool { return i.Binding == a2a.REST }): // its URL may be a public one
	case len(named) > 0:
		s.endpoint = named[0]
	default:
		s.unservable = &upstream.Unservable{Reason: unusable.Error()}
	}
	return s
}
