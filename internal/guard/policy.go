// Package guard keeps sensitive data from a receiver. It edits the bytes that a
// rule names, and no others. docs/guard.md is the reference.
package guard

import (
	"slices"

	"github.com/qifeng-gateway/qifeng/internal/call"
)

// An Action is what becomes of a finding. Where rules meet, the greatest wins.
type Action uint8

// The actions.
const (
	Pass Action = iota
	// Encrypt is Pass for a receiver that gets the plaintext under its key, and Mask for any other.
	Encrypt
	Mask
	Remove
	Withhold
	Block
)

// A Rule acts on what its detectors find, and on the members at its paths.
type Rule struct {
	// Name is for the log.
	Name      string
	Detectors []Detector
	Paths     []Path
	Action    Action
	// Tools, if there are any, narrow it to their results.
	Tools []string
}

// covers errs towards the rule when a call is about tasks whose one tool is not known.
func (r *Rule) covers(c *call.Call) bool {
	tool, tasks := c.Listing.Tool, len(c.Operation.Tasks)
	return len(r.Tools) == 0 || slices.Contains(r.Tools, tool) || tasks > 1 || tasks == 1 && tool == ""
}

// A Policy is one route's guard.
type Policy struct {
	Rules []Rule
	// Binary is for what cannot be inspected.
	Binary Action
	// ProgressOnly leaves account data to a stream's final result.
	ProgressOnly bool
}

// Encrypts reports whether the answer to a call depends on the right to plaintext.
func (p *Policy) Encrypts(c *call.Call) bool {
	return slices.ContainsFunc(p.Rules, func(r Rule) bool { return r.Action == Encrypt && r.covers(c) })
}

// For returns the guard of one answer, or nil if it would do nothing. A trusted
// receiver has the right to plaintext, and gets the whole answer encrypted.
func (p *Policy) For(c *call.Call, dialect *Dialect, trusted bool) *Guard {
	g := &Guard{progressOnly: p.ProgressOnly && c.Listing.Sensitive()}
	g.dialect, g.binary = dialect, verdict{p.Binary, "the rule for binary content"}
	for _, r := range p.Rules {
		if !r.covers(c) || r.Action == Encrypt && trusted {
			continue
		}
		v := verdict{max(r.Action, Mask), r.Name}
		for _, detector := range r.Detectors {
			g.detector.verdicts[detector].raise(v)
		}
		for _, path := range r.Paths {
			g.paths = append(g.paths, pathRule{path, v})
		}
	}
	if !g.inspects() && !g.progressOnly {
		return nil
	}
	return g
}

// A verdict is an action, and the rule that asked for it.
type verdict struct {
	action Action
	rule   string
}

func (v *verdict) raise(to verdict) {
	if to.action > v.action {
		*v = to
	}
}
