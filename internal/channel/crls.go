package channel

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/emmansun/gmsm/smx509"
)

// CRLs holds the newest revocation list that each CA's file has held.
type CRLs struct {
	paths       []string
	authorities []*smx509.Certificate
	interval    time.Duration

	mu    sync.RWMutex
	lists map[issuer]*crl
	taken map[string][sha256.Size]byte // by path, so that a file is parsed only when it changes
}

// LoadCRLs requires a list from each CA. Watch reads the files again at the interval.
func LoadCRLs(paths []string, authorities []*smx509.Certificate, interval time.Duration) (*CRLs, error) {
	c := &CRLs{paths: paths, authorities: authorities, interval: interval, lists: map[issuer]*crl{}, taken: map[string][sha256.Size]byte{}}
	if err := c.reload(); err != nil {
		return nil, err
	}
	for _, ca := range authorities {
		if c.lists[issuerOf(ca)] == nil {
			return nil, fmt.Errorf("no file holds a CRL of %q", Subject(ca))
		}
	}
	return c, nil
}

// Watch keeps the revocation lists, if there are any, up to date until ctx ends.
func (s Settings) Watch(ctx context.Context, log *slog.Logger) {
	if s.Clients == nil || s.Clients.CRLs == nil {
		return
	}
	c, reported := s.Clients.CRLs, error(nil)
	for ticks := time.Tick(c.interval); ; {
		err := errors.Join(c.reload(), c.stale(time.Now()))
		switch {
		case err == nil && reported != nil:
			log.Info("the certificate revocation lists are in order again")
		case err != nil && (reported == nil || err.Error() != reported.Error()):
			log.Error("a certificate revocation list needs attention", "error", err)
		}
		reported = err
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
	}
}

// CRLsDue says by when each CA, named by its subject, must have a newer list.
func (s Settings) CRLsDue() map[string]time.Time {
	if s.Clients == nil || s.Clients.CRLs == nil {
		return nil
	}
	c, due := s.Clients.CRLs, map[string]time.Time{}
	c.mu.RLock()
	defer c.mu.RUnlock()
	for _, ca := range c.authorities {
		next := c.lists[issuerOf(ca)].nextUpdate
		if other, seen := due[Subject(ca)]; !seen || next.Before(other) {
			due[Subject(ca)] = next
		}
	}
	return due
}

// reload keeps what it had of a file that is missing, half written or rolled back.
func (c *CRLs) reload() (problems error) {
	for _, path := range c.paths {
		problems = errors.Join(problems, c.take(path))
	}
	return problems
}

func (c *CRLs) take(path string) error {
	blocks, err := readDER(path, "X509 CRL")
	if err != nil {
		return err
	}
	digest := sha256.Sum256(bytes.Join(blocks, nil))
	if digest == c.taken[path] {
		return nil
	}
	for _, der := range blocks {
		err = errors.Join(err, c.add(der))
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	c.taken[path] = digest
	return nil
}

func (c *CRLs) add(der []byte) error {
	ca, list, err := parseCRL(der, c.authorities)
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if held := c.lists[ca]; held != nil && list.olderThan(held) {
		return fmt.Errorf("the CRL of %s is older than the one in use", stamp(list.thisUpdate))
	}
	c.lists[ca] = list
	return nil
}

// CheckRollback fails if s has an older list from some CA than the running settings, and so might undo a revocation.
func (s Settings) CheckRollback(running Settings) (problems error) {
	if s.Clients == nil || s.Clients.CRLs == nil || running.Clients == nil || running.Clients.CRLs == nil {
		return nil
	}
	next, held := s.Clients.CRLs, running.Clients.CRLs
	for _, ca := range next.authorities {
		if list, inUse := next.listOf(ca), held.listOf(ca); inUse != nil && list.olderThan(inUse) {
			problems = errors.Join(problems, fmt.Errorf("the CRL of %q, of %s, is older than the one in use", Subject(ca), stamp(list.thisUpdate)))
		}
	}
	return problems
}

func (c *CRLs) listOf(ca *smx509.Certificate) *crl {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.lists[issuerOf(ca)]
}

// Fresh fails if a list is past its next update.
func (c *CRLs) Fresh() error { return c.stale(time.Now()) }

func (c *CRLs) stale(now time.Time) (problems error) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for _, ca := range c.authorities {
		problems = errors.Join(problems, c.checkFresh(ca, now))
	}
	return problems
}

func (c *CRLs) checkFresh(ca *smx509.Certificate, now time.Time) error {
	if due := c.lists[issuerOf(ca)].nextUpdate; now.After(due) {
		return fmt.Errorf("%w: that of %q was due at %s", ErrStaleCRL, Subject(ca), stamp(due))
	}
	return nil
}

// check passes a certificate only if no link in any of its chains is in doubt.
func (c *CRLs) check(chains [][]*smx509.Certificate, now time.Time) (stale error) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for _, chain := range chains {
		for i, ca := range chain[1:] {
			if c.lists[issuerOf(ca)].revoked[chain[i].SerialNumber.Text(16)] {
				return fmt.Errorf("%w: %q is revoked", ErrBadCertificate, Subject(chain[i]))
			}
			stale = cmp.Or(stale, c.checkFresh(ca, now))
		}
	}
	return stale
}
