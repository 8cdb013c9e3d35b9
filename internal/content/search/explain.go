package search

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

const maxReasons = 6

// reasons returns the clues that did most for a tool, and where it has them. Entries do not keep that, so it reads the tool again.
func (q *query) reasons(c candidate) (reasons []string) {
	if slices.ContainsFunc(namesOf(c.Name), func(name string) bool { return slices.Contains(q.names, nameTerm.of(name)) }) {
		reasons = append(reasons, "the query names it")
	}
	var shares []weighted
	for _, w := range q.whole() {
		if strength, ok := strengthIn(w.found, c.tool); ok {
			shares = append(shares, weighted{w.clue, w.weight * strength})
		}
	}
	slices.SortStableFunc(shares, func(a, b weighted) int { return cmp.Compare(b.weight, a.weight) })
	inField := c.termsByField()
	for _, share := range shares[:min(len(shares), maxReasons)] {
		var places []string
		for f, has := range inField {
			if slices.ContainsFunc(share.phrases, func(p phrase) bool { return p.isIn(has) }) {
				places = append(places, fieldNames[f])
			}
		}
		reasons = append(reasons, fmt.Sprintf("%s in its %s (%.2f)", share.label, cmp.Or(strings.Join(places, ", "), "fields together"), share.weight))
	}
	return reasons
}

func (p phrase) isIn(terms map[term]bool) bool {
	return !slices.ContainsFunc(p, func(t term) bool { return !terms[t] })
}

func (e *entry) termsByField() (terms [fieldCount]map[term]bool) {
	a := analysers.Get().(*analyser)
	defer analysers.Put(a)
	for f, texts := range e.texts() {
		a.read(texts)
		terms[f] = map[term]bool{}
		for _, s := range a.field {
			terms[f][s.term] = true
		}
	}
	return terms
}

// rankIn says where a ranking has a tool, if it does.
func rankIn(list []candidate, c candidate, by string) []string {
	if at := slices.IndexFunc(list, func(other candidate) bool { return other.tool == c.tool }); at >= 0 {
		return []string{fmt.Sprintf("number %d by %s", at+1, by)}
	}
	return nil
}
