package audit

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// A Recipient is a caller who received results, or may have.
type Recipient struct {
	App      string    `json:"app"`
	Tenant   string    `json:"tenant,omitempty"`
	Subject  string    `json:"subject,omitempty"`
	Received int       `json:"received"`
	Unknown  int       `json:"unknown"`
	First    time.Time `json:"first"`
	Last     time.Time `json:"last"`
}

// Recipients sums up a search by caller.
func (s Source) Recipients(q Query) ([]*Recipient, *Report, error) {
	q.Results = []Result{Received, Unknown}
	callers := map[[3]string]*Recipient{}
	report, err := s.Search(q, func(r *Record) error {
		if r.Decision == Recall {
			return nil
		}
		name := [3]string{r.App, r.Tenant, r.Subject}
		if callers[name] == nil {
			callers[name] = &Recipient{App: r.App, Tenant: r.Tenant, Subject: r.Subject, First: r.Time}
		}
		c := callers[name]
		if r.Result == Received {
			c.Received++
		} else {
			c.Unknown++
		}
		if r.Time.Before(c.First) {
			c.First = r.Time
		}
		if r.Time.After(c.Last) {
			c.Last = r.Time
		}
		return nil
	})
	return slices.SortedFunc(maps.Values(callers), func(a, b *Recipient) int {
		return cmp.Or(cmp.Compare(a.App, b.App), cmp.Compare(a.Tenant, b.Tenant), cmp.Compare(a.Subject, b.Subject))
	}), report, err
}
