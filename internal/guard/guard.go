package guard

import (
	"bytes"
	"net/http"
	"slices"
	"unicode/utf8"

	"github.com/qifeng-gateway/qifeng/internal/call"
	"github.com/qifeng-gateway/qifeng/internal/relay"
)

// A Guard screens one answer for one receiver.
type Guard struct {
	inspector
	progressOnly bool
	tally        tally
}

// Covers reports whether g keeps back all that another would. A nil Guard keeps nothing back.
func (g *Guard) Covers(other *Guard) bool {
	if g == nil || other == nil {
		return other == nil
	}
	for kind, v := range other.detector.verdicts {
		if v.action > g.detector.verdicts[kind].action {
			return false
		}
	}
	for _, rule := range other.paths {
		if !slices.ContainsFunc(g.paths, func(own pathRule) bool { return own.action >= rule.action && slices.Equal(own.path, rule.path) }) {
			return false
		}
	}
	return (g.progressOnly || !other.progressOnly) && (g.binary.action >= other.binary.action || !other.inspects())
}

// Screen changes an answer to what the receiver may have, or refuses it. The
// bytes that it was given stay as they are, since a ledger may share them.
func (g *Guard) Screen(answer *relay.Answer, past Past) *call.Fault {
	if answer.Source != nil {
		answer.Source = &stream{Guard: g, Source: answer.Source, artifacts: artifacts{detector: &g.detector, past: past}}
		return nil
	}
	if !g.inspects() {
		return nil
	}
	body, found := answer.Body, new(findings)
	// A range could cut a number in two. NUL is the mark of UTF-16.
	if answer.Status == http.StatusPartialContent || !utf8.Valid(body) || bytes.IndexByte(body, 0) >= 0 {
		g.found = found
		g.refuseWhole(body)
	} else if g.inspect(body, found); g.dialect == A2A && g.detector.active() {
		hideOpenEnds(&g.detector, body, found)
	}
	if found.action >= Withhold {
		g.tally.count(found.rule)
		fault := call.Faultf(http.StatusForbidden, "content_refused", "the upstream answered with content that this caller may not have")
		fault.Cause = found.refusal()
		return fault
	}
	answer.Body = g.tally.apply(body, found.edits)
	return nil
}

func (v verdict) refusal() error { return call.RefusedBy(v.rule) }
