package peer

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/emmansun/gmsm/smx509"

	"github.com/qifeng-gateway/qifeng/internal/files/keyfile"
)

// A link is a certificate in a verified chain, as a list would know it.
type link struct {
	certificate *smx509.Certificate
	ca          issuer
	serial      string
	// points name its distribution points, and urls are those of them that can be fetched.
	points, urls []string
	namesNoPoint bool
}

func linksOf(chains [][]*smx509.Certificate) (links []link) {
	for _, chain := range chains {
		for i, ca := range chain[1:] {
			points, present := distributionPoints(chain[i])
			links = append(links, link{
				certificate: chain[i], ca: issuerOf(ca), serial: chain[i].SerialNumber.Text(16), namesNoPoint: !present,
				urls:   fetchable(chain[i].CRLDistributionPoints, points),
				points: append(points, generalName(directoryName, ca.RawSubject)), // as section 6.3.3 of RFC 5280 assumes
			})
		}
	}
	return links
}

// check passes a certificate only if no link in any of its chains is in doubt.
// In doubt, it waits for lists that are being fetched for the first time. It always
// waits for the certificate's own, since a list at hand may be a partition that does not say so.
func (c *CRLs) check(links []link, now time.Time) error {
	untried, full := c.discover(links)
	err := c.status(links, now)
	for _, url := range untried {
		if !errors.Is(err, ErrStaleCRL) && (err != nil || !c.isNewPoint(url)) {
			continue
		}
		select {
		case <-url.tried:
		case <-time.After(time.Until(now.Add(c.Fetching.Timeout))):
		}
		err = c.status(links, time.Now())
	}
	if errors.Is(err, ErrStaleCRL) {
		return errors.Join(err, full)
	}
	return err
}

// isNewPoint reports whether a certificate named the URL, and no list from there is held.
func (c *CRLs) isNewPoint(url *source) bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for list := range c.all {
		if list.from.name == url.name {
			return false
		}
	}
	return url.discovered
}

func (c *CRLs) status(links []link, now time.Time) (doubt error) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for _, l := range links {
		if c.revokes(l) {
			return fmt.Errorf("%w: %q is revoked", ErrBadCertificate, keyfile.Subject(l.certificate))
		}
		doubt = cmp.Or(doubt, c.checkCovered(l, now))
	}
	return doubt
}

// revokes believes any of the CA's lists, whatever its scope or age.
func (c *CRLs) revokes(l link) bool {
	return slices.ContainsFunc(c.lists[l.ca.name], func(list *held) bool {
		return list.revoked[l.serial] && (list.signer == l.ca || c.successor(l.ca, list) != nil)
	})
}

// checkCovered requires a fresh list that would have named the certificate, had it been revoked.
func (c *CRLs) checkCovered(l link, now time.Time) (stale error) {
	var ownSeries bool
	var later []*held
	for _, list := range c.lists[l.ca.name] {
		switch {
		case !c.covers(list, l, now):
		case list.signer != l.ca:
			later = append(later, list)
		case list.checkFresh(now) == nil:
			return nil
		default:
			stale, ownSeries = list.checkFresh(now), ownSeries || list.offered
		}
	}
	// A key that goes on signing lists, as in Microsoft's CA, is not in those of its successors.
	if !ownSeries && c.allDelivered() && !c.awaitsOwnPoint(l) {
		for _, list := range later {
			if signer := c.successor(l.ca, list); signer != nil && c.inGoodStanding(signer, now) {
				if stale = list.checkFresh(now); stale == nil {
					return nil
				}
			}
		}
	}
	if stale != nil {
		return stale
	}
	return fmt.Errorf("%w: none covers %q, whose distribution points are %q", ErrStaleCRL, keyfile.Subject(l.certificate), l.certificate.CRLDistributionPoints)
}

func (c *CRLs) covers(list *held, l link, now time.Time) bool {
	switch {
	case !list.scope.takesKindOf(l.certificate):
		return false
	case list.from.discovered: // it may be a partition that does not say so
		return slices.Contains(l.urls, list.from.name) && list.scope.isAtOneOf(l.points)
	case list.scope.isAtOneOf(l.points):
		return true
	}
	// A CA that makes partitions names one in each certificate. Others, such as step-ca, may name a point in their one list alone.
	return l.namesNoPoint && c.allDelivered() && !slices.ContainsFunc(c.lists[l.ca.name], func(other *held) bool {
		current := other.offered || other.checkFresh(now) == nil
		return current && other.scope.takesKindOf(l.certificate) && other.scope.names != nil && !slices.Equal(other.scope.names, list.scope.names)
	})
}

// allDelivered reports whether it is known what lists the config's sources have.
func (c *CRLs) allDelivered() bool {
	return !slices.ContainsFunc(c.configured, func(s *source) bool { return !s.delivered })
}

// awaitsOwnPoint reports whether a certificate's points are to be fetched, and none of them has given a list.
func (c *CRLs) awaitsOwnPoint(l link) bool {
	return c.Fetching != nil && c.Fetching.DistributionPoints && len(l.urls) > 0 &&
		!slices.ContainsFunc(l.urls, func(url string) bool { return c.urls[url] != nil && c.urls[url].delivered })
}
