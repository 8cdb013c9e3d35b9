package schema

import (
	"bytes"
	"context"
	"encoding/json"
	"hash/maphash"
	"slices"
)

// seed keeps a caller from choosing values whose hashes collide.
var seed = maphash.MakeSeed()

func mix(a, b uint64) uint64 { return maphash.Comparable(seed, [2]uint64{a, b}) }

// hash is the same for equal values, however their numbers are written and their members ordered.
func (d *document) hash(b *budget, v value) uint64 {
	var sum uint64
	switch b.spend(1); d.kind(v) {
	case object:
		for _, name := range d.children(v) {
			sum += mix(d.hash(b, name), d.hash(b, name+1))
		}
	case array:
		for _, item := range d.children(v) {
			sum = mix(sum, d.hash(b, item))
		}
	case number:
		n := d.decimal(b, v)
		sum = mix(uint64(n.sign), uint64(n.exponent))
		var run uint64
		for i := range n.digits() {
			if run = run<<4 | uint64(n.digit(i)); i%16 == 15 || i == n.digits()-1 {
				sum, run = mix(sum, run), 0
			}
		}
	default:
		sum = maphash.Bytes(seed, b.read(d.scalar(v)))
	}
	return mix(uint64(d.kind(v)), sum)
}

func (d *document) equal(b *budget, v value, other *document, w value) bool {
	if b.spend(1); d.kind(v) != other.kind(w) || d.after(v)-v != other.after(w)-w {
		return false
	}
	switch d.kind(v) {
	case object:
		for _, name := range d.children(v) {
			if twin := other.member(b, w, d.scalar(name)); twin == none || !d.equal(b, name+1, other, twin) {
				return false
			}
		}
		return true
	case array:
		twin := w + 1
		for _, item := range d.children(v) {
			if !d.equal(b, item, other, twin) {
				return false
			}
			twin = other.after(twin)
		}
		return true
	case number:
		ours, theirs := d.decimal(b, v), other.decimal(b, w)
		return ours.compare(&theirs) == 0
	}
	return bytes.Equal(b.read(d.scalar(v)), other.scalar(w))
}

func (d *document) member(b *budget, v value, want []byte) value {
	for _, name := range d.children(v) {
		if bytes.Equal(d.scalar(name), b.read(want)) {
			return name + 1
		}
	}
	return none
}

// repeats reports whether an array has an item twice, or an object a name.
// A Go map would take many times the size of a list of small numbers.
func (c *check) repeats(v value) bool {
	count := c.count(&c.budget, v)
	if count < 2 {
		return false
	}
	size := count + count/2
	if cap(c.table) < size {
		c.table = make([]value, size)
	}
	table := c.table[:size] // open addressing, in which top is a free slot
	clear(table)
	for _, child := range c.children(v) {
		hash := c.hash(&c.budget, child)
		slot := int(hash % uint64(size))
		for ; table[slot] != top; slot = (slot + 1) % size {
			if c.mayEqual(table[slot], child, hash) && c.equal(&c.budget, table[slot], &c.document, child) {
				return true
			}
		}
		table[slot] = child
	}
	return false
}

// mayEqual spares two containers that only share a slot the search for each other's members.
func (c *check) mayEqual(v, w value, hashOfW uint64) bool {
	return !c.isContainer(v) || c.after(v)-v == c.after(w)-w && c.hash(&c.budget, v) == hashOfW
}

// Choices are the values of an enum, or the one of a const.
type choices struct {
	document
	stated []any
	kinds  kind
	byHash map[uint64][]value
}

func choicesOf(values ...any) *choices {
	text, _ := json.Marshal(values) // they came from JSON
	d, _ := index(text)
	b := budgetFor(context.Background(), len(text))
	all := &choices{document: d, stated: values, byHash: map[uint64][]value{}}
	for _, v := range d.children(top) {
		hash := d.hash(&b, v)
		all.kinds, all.byHash[hash] = all.kinds|d.kind(v), append(all.byHash[hash], v)
	}
	return all
}

func (c *check) isAmong(v value, all *choices) bool {
	// Neither a value of another kind nor one larger than them all is worth hashing.
	if all.kinds&c.kind(v) == 0 || int(c.after(v)-v) >= len(all.spans) {
		return false
	}
	return slices.ContainsFunc(all.byHash[c.hash(&c.budget, v)], func(choice value) bool {
		return c.equal(&c.budget, v, &all.document, choice)
	})
}
