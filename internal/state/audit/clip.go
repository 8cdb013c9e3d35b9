package audit

import (
	"fmt"
	"strings"

	"github.com/emmansun/gmsm/sm3"
)

// Callers choose much of what is recorded, so all of it has a bound.
const (
	// MaxResources is the most that a call may name and be served.
	MaxResources = 10000
	maxListed    = 16 // resources of a refusal, and rules
	maxText      = 256
)

// clip ends a long text in a digest of the whole, so that it can still be searched for.
func clip(text string) string { return clipTo(text, maxText) }

func clipTo(text string, most int) string {
	if len(text) <= most {
		return text
	}
	digest := sm3.Sum([]byte(text))
	return fmt.Sprintf("%s…%x", strings.ToValidUTF8(text[:most/2], ""), digest[:16])
}

func clipAll(texts []string, most int) []string {
	clipped := make([]string, min(len(texts), most))
	for i := range clipped {
		clipped[i] = clip(texts[i])
	}
	return clipped
}

func (c Call) clipped(resources int) Call {
	for _, text := range [...]*string{&c.Tenant, &c.Subject, &c.Actor, &c.Channel, &c.Operation, &c.Tool} {
		*text = clip(*text)
	}
	c.Resources, c.Omitted = clipAll(c.Resources, resources), max(0, len(c.Resources)-resources)
	return c
}

func (o Outcome) clipped() Outcome {
	o.Detail, o.Rules = clip(o.Detail), clipAll(o.Rules, maxListed)
	if o.Listed != nil && o.Listed.Found != nil {
		o.Listed = &Listed{o.Listed.Count, o.Listed.Digest, clipAll(o.Listed.Found, o.Listed.Count)}
	}
	return o
}

// Locator returns the part of a URI or request target that says where something
// is. The rest may be a payload or a secret: user, parameters, query and fragment.
func Locator(uri string) string {
	if end := strings.IndexAny(uri, "?#"); end >= 0 {
		uri = uri[:end]
	}
	scheme, rest, _ := strings.Cut(uri, ":")
	if strings.EqualFold(strings.TrimSpace(scheme), "data") {
		return "data:"
	}
	if rest, hasAuthority := strings.CutPrefix(rest, "//"); hasAuthority {
		authority, _, _ := strings.Cut(rest, "/")
		uri = scheme + "://" + rest[strings.LastIndexByte(authority, '@')+1:]
	}
	uri, _, _ = strings.Cut(uri, ";")
	return uri
}
