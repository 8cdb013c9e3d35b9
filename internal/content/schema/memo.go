package schema

import "math/bits"

// worthKeeping is the most steps that a result may have cost and still be worked out again.
const worthKeeping = 32

// A memo keeps the alternatives of a recursive union from each checking the same subtree,
// which doubles the work at every level. It is about the size of the text, and a new result
// takes an old one's slot: that costs only time, and the ones asked for again are mostly recent.
type memo []result

type result struct {
	of   value
	node uint16
	kept bool
	failure
}

func (m memo) slot(n *node, v value) *result {
	const golden = 0x9e3779b97f4a7c15
	i, _ := bits.Mul64((uint64(v)<<16|uint64(n.id))*golden, uint64(len(m)))
	return &m[i]
}

func (m memo) recall(n *node, v value) (_ failure, known bool) {
	if m == nil {
		return failure{}, false
	}
	r := m.slot(n, v)
	return r.failure, r.kept && r.of == v && r.node == n.id
}

func (m *memo) keep(n *node, v value, f failure, textSize int) {
	if *m == nil {
		*m = make(memo, 512+textSize/16)
	}
	*m.slot(n, v) = result{v, n.id, true, f}
}
