// Package policy is what the gateway asks of a policy decision point. The engines
// are the leaf packages cedar and authzen. docs/operators/policy.md is the reference.
package policy

import "context"

// Properties are facts about an entity or a call. Values are string, bool, int64 or []string.
type Properties map[string]any

// An Entity is a subject or a resource.
type Entity struct {
	Type, ID   string
	Properties Properties
}

// A Question asks whether a subject may take an action on a resource.
type Question struct {
	Subject  *Entity
	Action   string
	Resource Entity
	Context  Properties
}

// A Decision answers a Question.
type Decision struct {
	Allow bool
	Rules []string // the rules that decided, if the PDP says
}

// A PDP decides. It is safe for concurrent use.
type PDP interface {
	// Decide answers every question, in order, or fails. An error is a refusal.
	Decide(ctx context.Context, questions []Question) ([]Decision, error)
	// Version names the policy: a short SM3 of the Cedar text, or the server's URL.
	Version() string
}

// An Estimator is a PDP that decides in this process, and can tell beforehand how much work that is.
type Estimator interface {
	// Steps bounds what deciding takes. A step is about one operator of one rule.
	Steps(Question) int
}
