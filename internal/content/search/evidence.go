package search

import (
	"cmp"
	"math"
	"slices"
	"sync"
)

// Evidence is that one of the visible tools has something, and how much that counts.
type evidence struct {
	tool     int32
	strength float32
	ofName   float32 // the share of the tool's name that it is
}

// A desk holds the evidence of one search. Later searches use its memory again, since collecting a large catalogue's heap slows every call.
type desk struct {
	maybe     [1 << 16 / 64]uint64 // spares nearly every term of a tool the look into places
	places    map[term]int         // of the wanted terms, in having
	having    [][]evidence         // the tools that have each, in their order
	found     []evidence           // of all the clues, one after another
	strongest []float32            // by tool, for one clue
}

var desks = sync.Pool{New: func() any { return &desk{places: map[term]int{}} }}

// release ends the use of all that was found.
func (d *desk) release() {
	for _, place := range d.places {
		d.having[place] = d.having[place][:0]
	}
	clear(d.places)
	clear(d.maybe[:])
	d.found = d.found[:0]
	desks.Put(d)
}

func (d *desk) want(terms []term) {
	for _, t := range terms {
		if _, wanted := d.places[t]; !wanted {
			d.maybe[t>>22] |= 1 << (t & 63)
			place := len(d.places)
			if d.places[t] = place; place == len(d.having) {
				d.having = append(d.having, nil)
			}
		}
	}
}

// gather reads the visible tools once, and notes which of them have each wanted term.
func (d *desk) gather(visible []*entry) {
	var likely [maxTerms + 1]uint16
	for tool, e := range visible {
		n := 0
		for i, t := range e.terms { // without a branch, so that the processor reads far ahead
			likely[n] = uint16(i)
			n += int(d.maybe[t>>22] >> (t & 63) & 1)
		}
		for _, i := range likely[:n] {
			if place, wanted := d.places[e.terms[i]]; wanted {
				has := evidence{tool: int32(tool), strength: float32(e.impactOf(int(i))) / math.MaxUint8}
				if int(i) < e.nameWords {
					has.ofName = 1 / float32(e.nameWords)
				}
				d.having[place] = append(d.having[place], has)
			}
		}
	}
}

// look finds each clue in the visible tools, and weighs it by how few of them have it. It returns the tools that the query names.
func (d *desk) look(q *query, visible []*entry) (named []evidence) {
	d.want(q.names)
	for _, c := range q.clues {
		for _, p := range c.phrases {
			d.want(p)
		}
	}
	d.gather(visible)
	d.strongest = slices.Grow(d.strongest[:0], len(visible))[:len(visible)]
	for _, c := range q.clues {
		from := len(d.found)
		for _, p := range c.phrases {
			d.find(p)
		}
		if len(c.phrases) > 1 {
			d.keepStrongest(from)
		}
		c.found = d.found[from:]
		rarity := float32(math.Log(1 + (float64(len(visible)-len(c.found))+0.5)/(float64(len(c.found))+0.5)))
		for i := range c.found {
			c.found[i].strength *= rarity
		}
	}
	for _, name := range q.names {
		named = append(named, d.having[d.places[name]]...)
	}
	return named
}

// find adds the tools that have all of a phrase's terms, each by its weakest.
func (d *desk) find(p phrase) {
	from := len(d.found)
	d.found = append(d.found, d.having[d.places[p[0]]]...)
	for _, t := range p[1:] {
		others, earlier := d.having[d.places[t]], d.found[from:]
		d.found = d.found[:from]
		for _, e := range earlier {
			for len(others) > 0 && others[0].tool < e.tool {
				others = others[1:]
			}
			if len(others) > 0 && others[0].tool == e.tool {
				d.found = append(d.found, evidence{tool: e.tool, strength: min(e.strength, others[0].strength)})
			}
		}
	}
}

// keepStrongest has each tool count once in what was found last, by its strongest phrase.
func (d *desk) keepStrongest(from int) {
	clear(d.strongest)
	for _, e := range d.found[from:] {
		d.strongest[e.tool] = max(d.strongest[e.tool], e.strength)
	}
	d.found = d.found[:from]
	for tool, strength := range d.strongest {
		if strength > 0 {
			d.found = append(d.found, evidence{tool: int32(tool), strength: strength})
		}
	}
}

func strengthIn(list []evidence, tool int32) (float32, bool) {
	i, ok := slices.BinarySearchFunc(list, tool, func(e evidence, tool int32) int { return cmp.Compare(e.tool, tool) })
	if !ok {
		return 0, false
	}
	return list[i].strength, true
}
