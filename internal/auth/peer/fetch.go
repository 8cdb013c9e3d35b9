package peer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/config/settings"
	"github.com/qifeng-gateway/qifeng/internal/files/keyfile"
	"github.com/qifeng-gateway/qifeng/internal/retry"
)

const (
	maxCRL     = 16 << 20
	maxFetches = 8
	// A URL is asked again within retryPause of a failure, and a list's last moments cost one request in minPause.
	retryPause = 10 * time.Second
	minPause   = time.Second
)

func (c *CRLs) get(ctx context.Context, url string) ([]byte, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, c.Fetching.Timeout, fmt.Errorf("no whole answer in %s", c.Fetching.Timeout))
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("status %d", response.StatusCode)
	}
	list, err := io.ReadAll(io.LimitReader(response.Body, maxCRL+1))
	if len(list) > maxCRL {
		return nil, errors.New("the list is over 16 MiB")
	}
	return list, err
}

// fetchable returns the HTTP URLs that are among a certificate's points. LDAP is not spoken.
func fetchable(urls, points []string) []string {
	return slices.DeleteFunc(slices.Clone(urls), func(text string) bool {
		u, err := url.Parse(text)
		return err != nil || u.Scheme != "http" && u.Scheme != "https" || u.User != nil || !slices.Contains(points, generalName(uriName, []byte(text)))
	})
}

// discover has the links' URLs followed. It returns the URLs that could cover them, and have never been fetched.
func (c *CRLs) discover(links []link) (untried []*source, full error) {
	if c.Fetching == nil {
		return nil, nil
	}
	urls := slices.Clone(c.configured[len(c.Files):])
	if c.Fetching.DistributionPoints {
		for _, l := range links {
			for _, url := range l.urls {
				if added, err := c.addURL(url, true); err != nil {
					full = err
				} else {
					urls = append(urls, added)
				}
			}
		}
	}
	return slices.DeleteFunc(urls, (*source).wasTried), full
}

func (s *source) wasTried() bool {
	select {
	case <-s.tried:
		return true
	default:
		return false
	}
}

func (c *CRLs) addURL(url string, discovered bool) (*source, error) {
	c.mu.RLock()
	known := c.urls[url]
	c.mu.RUnlock()
	if known != nil {
		return known, nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if added := c.enlist(url, discovered); added != nil {
		return added, nil
	}
	return nil, fmt.Errorf("%s is not fetched, since %d URLs already are", url, settings.MaxCRLURLs)
}

// enlist has Watch follow a URL, and returns nil if there are too many. It needs the lock.
func (c *CRLs) enlist(url string, discovered bool) *source {
	if c.urls[url] == nil && len(c.urls) < settings.MaxCRLURLs {
		c.urls[url] = &source{name: url, discovered: discovered, tried: make(chan struct{})}
		c.added <- c.urls[url]
	}
	return c.urls[url]
}

// follow keeps a URL's lists up to date until ctx ends.
func (c *CRLs) follow(ctx context.Context, url *source) {
	c.fetch(ctx, url)
	close(url.tried)
	for retry.Sleep(ctx, c.pause(url, time.Now())) {
		c.fetch(ctx, url)
	}
}

// pause halves the time that a list has left, so that there are several tries before it is due.
func (c *CRLs) pause(url *source, now time.Time) time.Duration {
	c.mu.RLock()
	defer c.mu.RUnlock()
	pause, failing := c.Fetching.Refresh, url.problem != nil
	for list := range c.all {
		switch left := list.nextUpdate.Sub(now); {
		case list.from != url || !list.offered:
		case left > 0:
			pause = min(pause, max(left/2, minPause))
		default:
			failing = true
		}
	}
	if failing {
		return min(pause, retryPause)
	}
	return pause
}

// fetch keeps what it had if the answer is missing, bad or rolled back.
func (c *CRLs) fetch(ctx context.Context, url *source) {
	c.turns <- struct{}{} // held while parsing too, which takes the most memory
	defer func() { <-c.turns }()
	body, err := c.get(ctx, url.name)
	blocks := [][]byte{body}
	if err != nil {
		err = fmt.Errorf("%s: %w", url.name, err)
	} else if !keyfile.IsDER(body) {
		blocks, err = keyfile.DecodePEM(url.name, body, crlBlock)
	}
	if err == nil {
		err = c.take(url, blocks)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	url.problem = err
}
