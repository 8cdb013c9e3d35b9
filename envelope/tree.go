package envelope

import (
	"slices"
	"time"
)

// A Tree gathers chain hashes under one root (RFC 9162 section 2.1), so that
// one signature seals them all. The zero Tree is ready for Build, and may be
// built again once its seals have been taken.
type Tree struct {
	chainHashes []Digest
	nodes       []Digest // level after level, leaves first
	statement   statement
}

// Build computes the tree over 1 to MaxLeaves chain hashes, which it keeps, and
// returns the statement that the key must sign.
func (t *Tree) Build(chainHashes []Digest, key KeyID, now time.Time) []byte {
	if len(chainHashes) == 0 || len(chainHashes) > MaxLeaves {
		panic("envelope: a tree has 1 to 4,096 leaves")
	}
	t.chainHashes, t.nodes = chainHashes, slices.Grow(t.nodes[:0], 2*len(chainHashes)+maxDepth) // so that no node moves
	b := borrowBacklog()
	defer b.giveBack()
	// add has a message's digest become the next node.
	add := func(parts ...[]byte) {
		t.nodes = append(t.nodes, Digest{})
		b.addPayload(b.data.keep(parts...), (*[32]byte)(&t.nodes[len(t.nodes)-1]))
	}
	for i := range chainHashes {
		add([]byte(domainLeaf), chainHashes[i][:])
	}
	b.sumPayloads()
	// Pairing from the left and lifting an odd last node gives the RFC's split.
	for level := t.nodes; len(level) > 1; {
		start := len(t.nodes)
		for ; len(level) > 1; level = level[2:] {
			add([]byte(domainNode), level[0][:], level[1][:])
		}
		b.sumPayloads()
		t.nodes = append(t.nodes, level...)
		level = t.nodes[start:]
	}
	t.statement = statement{
		keyID:    key,
		root:     t.nodes[len(t.nodes)-1],
		signedAt: uint64(now.UnixMilli()),
		size:     uint64(len(chainHashes)),
	}
	return t.statement.message()
}

// AppendSeal appends the seal record of one leaf, given the statement's signature.
func (t *Tree) AppendSeal(dst []byte, leaf int, signature Signature) []byte {
	s := seal{chainHash: t.chainHashes[leaf], index: uint64(leaf), statement: t.statement, signature: signature}
	s.path = make([]byte, 0, maxPath)
	nodes := t.nodes
	for i, width := leaf, len(t.chainHashes); width > 1; i, width = i/2, (width+1)/2 {
		if sibling := i ^ 1; sibling < width {
			s.path = append(s.path, nodes[sibling][:]...)
		}
		nodes = nodes[width:]
	}
	return s.append(dst)
}

const (
	maxDepth = 12 // 2^12 = MaxLeaves
	maxPath  = maxDepth * len(Digest{})
)

// addClimb has b.root computed from the seal's leaf and path, which must be used up exactly.
func (b *backlog) addClimb(s *seal) (fits bool) {
	var blank Digest
	b.climb = appendMessage(b.climb, b.records.keep([]byte(domainLeaf), s.chainHash[:]), &b.root)
	path := s.path
	for i, width := s.index, s.size; width > 1; i, width = i/2, (width+1)/2 {
		if i^1 >= width {
			continue
		}
		if len(path) < len(blank) {
			return false
		}
		children, side := [2][]byte{path[:len(blank)], path[:len(blank)]}, int(i%2)
		children[side] = blank[:]
		node := b.records.keep([]byte(domainNode), children[0], children[1])
		b.climb[len(b.climb)-1].Digest = (*[32]byte)(node[len(domainNode)+side*len(blank):])
		b.climb, path = appendMessage(b.climb, node, &b.root), path[len(blank):]
	}
	return s.index < s.size && len(path) == 0
}

// findRoot climbs for a seal that comes alone.
func (s *seal) findRoot() {
	b := borrowBacklog()
	defer b.giveBack()
	s.fits = b.addClimb(s)
	b.sumAlone()
	s.root = b.root
}
