package config

import (
	"maps"
	"slices"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/config/settings"
)

type expiries map[Expiring]time.Time

// note keeps the later of two ends, as a renewed CA stands beside the old one. Zero is never.
func (e expiries) note(kind, name string, end time.Time) {
	if what := (Expiring{Kind: kind, Name: name}); end.After(e[what]) {
		e[what] = end
	}
}

// Expiries says when each key, certificate and grant that has an end runs out.
func (g *Gateway) Expiries() map[Expiring]time.Time {
	all := maps.Clone(g.expiries)
	all.noteKeys(g, time.Now())
	return all
}

// noteKeys counts keys that follow each other as one, so that a planned rotation is no expiry.
func (e expiries) noteKeys(g *Gateway, now time.Time) {
	periods := map[Expiring][]envelope.Validity{}
	add := func(kind, name string, period envelope.Validity) {
		what := Expiring{Kind: kind, Name: name}
		periods[what] = append(periods[what], period)
	}
	for _, key := range g.Signing.Keys {
		add("bank_key", "signing.keys", key.Validity)
	}
	for id, app := range g.Apps {
		for _, key := range app.EncryptionKeys {
			add("encryption_key", id, key.Validity)
		}
		for _, key := range app.SigningKeys {
			holder := id
			if service := g.Partners[id].Services[key.Key.ID()]; service != nil {
				holder += " " + service.Caller.Subject
				e.note("grant", holder, service.NotAfter)
			}
			add("signing_key", holder, key.Validity)
		}
		for keyID, key := range app.APIKeys {
			service := g.Partners[id].Services[keyID]
			e.note("grant", id+" "+service.Caller.Subject, service.NotAfter)
			add("api_key", id+" "+service.Caller.Subject, key.Validity)
		}
	}
	for what, of := range periods {
		e.note(what.Kind, what.Name, CoveredUntil(of, now))
	}
}

// CoveredUntil returns when the periods next leave a time uncovered, or in a gap when it began, or zero for never.
func CoveredUntil(periods []envelope.Validity, now time.Time) (end time.Time) {
	for i, p := range slices.SortedFunc(slices.Values(periods), func(a, b envelope.Validity) int { return a.NotBefore.Compare(b.NotBefore) }) {
		switch {
		case i > 0 && p.NotBefore.After(end) && p.NotBefore.After(now):
			return end
		case p.NotAfter.IsZero():
			return time.Time{}
		case p.NotAfter.After(end):
			end = p.NotAfter
		}
	}
	return end
}

// Expiring names something that stops working on a known day.
type Expiring struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
}

// CertificateEnd returns when an app's certificate expires, or zero unless it is pinned by its file.
func (g *Gateway) CertificateEnd(pin settings.Pin) time.Time { return g.pinEnds[pin] }
