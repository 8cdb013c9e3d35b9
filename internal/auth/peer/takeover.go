package peer

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/emmansun/gmsm/smx509"
)

// TakeOver keeps a reload from undoing a revocation. It carries over the lists that the
// running settings fetched, and fails if the files have only older ones than those in use.
func (s Settings) TakeOver(running Settings) (problems error) {
	next, old := s.crls(), running.crls()
	if next == nil || old == nil {
		return nil
	}
	old.mu.RLock()
	defer old.mu.RUnlock()
	next.mu.Lock()
	defer next.mu.Unlock()
	for list := range old.all {
		switch {
		case !slices.ContainsFunc(next.authorities, func(ca *smx509.Certificate) bool { return issuerOf(ca) == list.signer }):
		case list.from.tried != nil && next.Fetching != nil:
			problems = errors.Join(problems, next.inherit(list))
		case next.isBehind(list):
			problems = errors.Join(problems, fmt.Errorf("the CRL of %q is older than the one in use, of %s", list.subject, stamp(list.thisUpdate)))
		}
	}
	return problems
}

// inherit holds a fetched list until its URL gives a later one. If the URL is no longer
// followed, the list still revokes, and covers only certificates that name it.
func (c *CRLs) inherit(list *held) error {
	url := c.urls[list.from.name]
	if url == nil && list.from.discovered && list.offered && c.Fetching.DistributionPoints && list.checkFresh(time.Now()) == nil {
		url = c.enlist(list.from.name, true) // or an idle client's list would age unnoticed
	}
	if url == nil {
		return c.add(&held{crl: list.crl, from: &source{name: list.from.name, discovered: true, tried: list.from.tried}})
	}
	url.delivered = list.from.delivered
	return c.add(&held{list.crl, url, list.offered})
}

// isBehind compares a list with its own series, or else with the lists that would stand in for it.
func (c *CRLs) isBehind(inUse *held) bool {
	var series, others []*held
	for _, list := range c.lists[inUse.signer.name] {
		switch {
		case list.from.tried != nil:
		case list.sameSeries(inUse.crl):
			series = append(series, list)
		case list.scope.names == nil || list.scope.equal(inUse.scope):
			others = append(others, list)
		}
	}
	if series == nil {
		series = others
	}
	return series != nil && !slices.ContainsFunc(series, func(list *held) bool { return !list.olderThan(inUse.crl) })
}
