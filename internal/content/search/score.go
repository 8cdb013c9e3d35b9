package search

import (
	"cmp"
	"math"
	"slices"
)

// weigh returns each clue of some mentions once. A repeated one counts for less each time. A root or a topic counts for less
// the more tools have the word itself, since it is there to find those that put it another way.
func weigh(mentions []mention) (clues []weighted) {
	places := map[*clue]int{}
	for _, m := range mentions {
		if m.word != nil {
			m.weight /= 1 + float32(len(m.word.found))/halvingTools
		}
		if at, again := places[m.clue]; again {
			clues[at].weight = float32(math.Hypot(float64(clues[at].weight), float64(m.weight)))
		} else {
			places[m.clue], clues = len(clues), append(clues, m.weighted)
		}
	}
	return clues
}

// whole returns the clues of all parts together.
func (q *query) whole() []weighted {
	var all []mention
	for _, p := range q.parts {
		all = append(all, p.mentions...)
	}
	return weigh(all)
}

// A tally is what each visible tool has of some clues.
type tally struct{ scores, ofName []float32 }

// count gives each tool its BM25F score, raised by how much of its name the clues spell out, and returns the best.
// Without that, a plain tool such as get_customer loses to any that merely mentions more of the request.
func (t tally) count(clues []weighted) (best float32) {
	clear(t.scores)
	clear(t.ofName)
	for _, c := range clues {
		for _, e := range c.found {
			if t.scores[e.tool] += c.weight * e.strength; c.literal {
				t.ofName[e.tool] += e.ofName
			}
		}
	}
	for tool, share := range t.ofName {
		t.scores[tool] *= 1 + nameBonus*share*share
		best = max(best, t.scores[tool])
	}
	return best
}

const (
	halvingTools = 8   // with so many that have a word, its root and topics count half
	nameBonus    = 0.8 // for a tool whose whole name is spelt out
	levelling    = 0.7 // at 1, the best tools of all parts would be equal; at 0, each would keep its own score
	wholeShare   = 0.3 // of a score, which is for the query as a whole; the rest is for the part that the tool answers best
	namedScore   = 2   // puts a tool that the query names above all others
)

// score returns how well each visible tool answers the query. One that is the best for any part ranks high, even if the other
// parts have more to say. A part that nothing answers well, such as a greeting, counts for less.
func (q *query) score(d *desk, visible []*entry) []float32 {
	named := d.look(q, visible)
	t, scores := tally{make([]float32, len(visible)), make([]float32, len(visible))}, make([]float32, len(visible))
	var bestOfParts float32
	for _, p := range q.parts {
		if best := t.count(weigh(p.mentions)); best > 0 {
			scale := float32(math.Pow(float64(best), -levelling))
			for tool, score := range t.scores {
				scores[tool] = max(scores[tool], score*scale)
			}
			bestOfParts = max(bestOfParts, best*scale)
		}
	}
	if best := t.count(q.whole()); best > 0 {
		for tool, score := range t.scores {
			scores[tool] = wholeShare*score/best + (1-wholeShare)*scores[tool]/bestOfParts
		}
	}
	for _, e := range named {
		scores[e.tool] += namedScore
	}
	return scores
}

// A candidate is a visible tool on its way to being a hit.
type candidate struct {
	*entry
	tool  int32 // its place among the visible
	score float32
}

// ranking returns the best of the tools that have a score, and how many have one. Names settle ties, so the order of the
// visible tools does not matter.
func ranking(visible []*entry, scores []float32) (best []candidate, scored int) {
	for tool, score := range scores {
		if score <= 0 {
			continue
		}
		scored++
		c := candidate{visible[tool], int32(tool), score}
		if len(best) < retrieved || byScore(c, best[retrieved-1]) < 0 {
			at, _ := slices.BinarySearchFunc(best, c, byScore)
			best = slices.Insert(best[:min(len(best), retrieved-1)], at, c)
		}
	}
	return best, scored
}

func byScore(a, b candidate) int {
	if a.score != b.score {
		return cmp.Compare(b.score, a.score)
	}
	return cmp.Compare(a.Name, b.Name)
}

// fuse joins rankings by reciprocal rank, which needs no common scale.
func fuse(visible []*entry, rankings ...[]candidate) []candidate {
	const damping = 20
	scores := make([]float32, len(visible))
	for _, list := range rankings {
		for rank, c := range list {
			scores[c.tool] += damping / float32(damping+rank) / float32(len(rankings))
		}
	}
	fused, _ := ranking(visible, scores)
	return fused
}
