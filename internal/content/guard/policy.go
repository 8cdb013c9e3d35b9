// Package guard keeps sensitive data from a receiver. It edits the bytes that a
// rule names, and no others. docs/operators/guard.md is the reference.
package guard

import (
	"slices"

	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
)

// An Action is what becomes of a finding. Where rules meet, the greatest wins.
type Action uint8

// The actions.
const (
	// Pass lifts the default from its detectors, and overrules no other rule.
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

// surelyCovers errs the other way.
func (r *Rule) surelyCovers(c *call.Call) bool {
	return len(r.Tools) == 0 || slices.Contains(r.Tools, c.Listing.Tool) && len(c.Operation.Tasks) <= 1
}

// The names of the rules that no config spells out.
const (
	defaultRule = "the default for A2"
	binaryRule  = "the rule for binary content"
)

// A Policy is one route's guard. In account data it also masks each kind of number that none of its rules is about.
type Policy struct {
	Rules []Rule
	// Binary is for what cannot be inspected.
	Binary Action
	// ProgressOnly leaves account data to a stream's final result.
	ProgressOnly bool
}

// Default is the policy of a route that has no other.
var Default = &Policy{Binary: Block}

// Encrypts reports whether the answer to a call depends on the right to plaintext.
func (p *Policy) Encrypts(c *call.Call) bool {
	return slices.ContainsFunc(p.Rules, func(r Rule) bool { return r.Action == Encrypt && r.covers(c) })
}

// For returns the guard of one answer, or nil if it would do nothing. A trusted
// receiver has the right to plaintext, and gets the whole answer encrypted.
func (p *Policy) For(c *call.Call, dialect *Dialect, trusted bool) *Guard {
	var verdicts [len(kinds)]verdict
	var named [len(kinds)]bool
	var paths []pathRule
	for _, r := range p.Rules {
		for _, detector := range r.Detectors {
			named[detector] = named[detector] || r.surelyCovers(c)
		}
		if !r.covers(c) || r.Action == Pass || r.Action == Encrypt && trusted {
			continue
		}
		v := verdict{max(r.Action, Mask), r.Name}
		for _, detector := range r.Detectors {
			verdicts[detector].raise(v)
		}
		for _, path := range r.Paths {
			paths = append(paths, pathRule{path, v})
		}
	}
	for kind := range verdicts {
		if !named[kind] && c.Listing.Level == call.AccountData {
			verdicts[kind].raise(verdict{Mask, defaultRule})
		}
	}
	progressOnly := p.ProgressOnly && c.Listing.Sensitive()
	if verdicts == [len(kinds)]verdict{} && paths == nil && !progressOnly {
		return nil
	}
	g := &Guard{progressOnly: progressOnly}
	g.dialect, g.binary, g.paths, g.detector.verdicts = dialect, verdict{p.Binary, binaryRule}, paths, verdicts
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
