package cedar

import (
	"github.com/cedar-policy/cedar-go/x/exp/ast"

	"github.com/qifeng-gateway/qifeng/internal/auth/policy"
)

// bytesInStep is how much of a text is compared or hashed in about the time of one node.
const bytesInStep = 32

// An effort is the size of some rules. Cedar has no loops, so that bounds their time.
type effort struct {
	nodes int
	// scans are the nodes that go through a whole set.
	scans int
}

func (e effort) plus(r rule) effort {
	e.nodes += 3 // its scope
	for _, node := range nodes(r.Policy) {
		switch e.nodes++; node.(type) {
		case ast.NodeTypeContainsAll, ast.NodeTypeContainsAny:
			e.scans++
		}
	}
	return e
}

// Steps implements policy.Estimator.
func (p *Policy) Steps(q policy.Question) int {
	e, members := p.efforts[topic{q.Action, q.Resource.Type}], 0
	if e.scans > 0 {
		for _, property := range q.Subject.Properties {
			list, _ := property.([]string)
			members = max(members, len(list))
		}
	}
	return e.nodes*(1+len(q.Resource.ID)/bytesInStep) + e.scans*members
}
