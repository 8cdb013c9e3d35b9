package peer

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"
)

// Watch keeps the revocation lists, if there are any, up to date until ctx ends.
func (s Settings) Watch(ctx context.Context, log *slog.Logger) {
	c := s.crls()
	if c == nil {
		return
	}
	var followers sync.WaitGroup
	defer followers.Wait()
	reported := c.review(log, nil)
	for ticks := time.Tick(c.Reload); ; {
		select {
		case <-ctx.Done():
			return
		case url := <-c.added:
			followers.Go(func() { c.follow(ctx, url) })
		case <-ticks:
			reported = c.review(log, reported)
		}
	}
}

// review reads the files, and logs how things stand if that has changed.
func (c *CRLs) review(log *slog.Logger, reported error) error {
	err := errors.Join(c.readFiles(), c.problems(time.Now()))
	switch {
	case err == nil && reported != nil:
		log.Info("the certificate revocation lists are in order again")
	case err != nil && (reported == nil || err.Error() != reported.Error()):
		log.Error("a certificate revocation list needs attention", "error", err)
	}
	return err
}

// problems names the failed fetches and the stale lists, always in the same order.
func (c *CRLs) problems(now time.Time) error {
	c.mu.RLock()
	defer c.mu.RUnlock()
	var problems []error
	for _, url := range c.urls {
		if url.problem != nil {
			problems = append(problems, url.problem)
		}
	}
	for list := range c.all {
		if err := list.checkFresh(now); err != nil && list.offered {
			problems = append(problems, fmt.Errorf("%s: %w", list.from.name, err))
		}
	}
	slices.SortFunc(problems, func(a, b error) int { return strings.Compare(a.Error(), b.Error()) })
	return errors.Join(problems...)
}

// Probe fetches the config's URLs once, and fails unless every list is there and up to date.
func (c *CRLs) Probe(ctx context.Context) (string, error) {
	var fetches sync.WaitGroup
	for _, url := range c.configured[len(c.Files):] {
		fetches.Go(func() { c.fetch(ctx, url) })
	}
	fetches.Wait()
	if err := c.problems(time.Now()); err != nil {
		return "", err
	} else if c.Fetching != nil && c.Fetching.DistributionPoints {
		return "none is out of date; distribution points are not tried until a client names them", nil
	}
	return "up to date", c.checkEachCAIsListed("file or URL")
}

// CRLsDue says by when each CA, named by its subject, must have a newer list.
func (s Settings) CRLsDue() map[string]time.Time {
	c, due := s.crls(), map[string]time.Time{}
	if c == nil {
		return nil
	}
	c.mu.RLock()
	defer c.mu.RUnlock()
	for list := range c.all {
		if other, seen := due[list.subject]; list.offered && (!seen || list.nextUpdate.Before(other)) {
			due[list.subject] = list.nextUpdate
		}
	}
	return due
}
