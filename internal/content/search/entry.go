package search

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
)

// An entry is a tool as it is searched. It never changes, and depends on no other tool.
type entry struct {
	Tool
	// Past their end, in the same object, lies each term's impact. So a tool costs one fetch from memory less, and the collector one mark.
	terms []term
	// The first so many terms are the words of its name that are not vague.
	nameWords int
}

// An impact is how much a term says about a tool, in 255ths: the part of BM25F that needs no statistic.
type impact uint8

const impactsInTerm = 4

func (e *entry) impactOf(i int) impact {
	return impact(e.terms[:cap(e.terms)][len(e.terms)+i/impactsInTerm] >> (i % impactsInTerm * 8))
}

func (e *entry) setImpact(i int, to impact) {
	e.terms[:cap(e.terms)][len(e.terms)+i/impactsInTerm] |= term(to) << (i % impactsInTerm * 8)
}

const (
	saturation   = 1.2  // BM25's k1
	lengthEffect = 0.5  // and its b
	maxTerms     = 1024 // of one tool, which keeps those of most impact
	maxField     = 8192 // characters that are read of one text
)

// A weighting is what a word counts for in a field, and the length in words at which it counts for just that. The lengths are
// fixed, so that an entry need not know the others.
type weighting struct{ weight, usualLength float32 }

var weightings = [fieldCount]weighting{
	nameField:        {1.2, 3},
	aliasField:       {2, 8},
	descriptionField: {1, 12},
	exampleField:     {1, 24},
	domainField:      {0.7, 2},
	parameterField:   {0.8, 24},
}

// An analyser makes entries. It remembers words, since stemming them is most of the work.
type analyser struct {
	senses map[string][]sense
	counts map[term]float32
	field  []sense
	terms  []term
}

const maxRemembered = 1 << 15

var analysers = sync.Pool{New: func() any { return &analyser{senses: map[string][]sense{}, counts: map[term]float32{}} }}

func newEntry(tool Tool) *entry {
	a := analysers.Get().(*analyser)
	defer analysers.Put(a)
	defer clear(a.counts)
	var nameWords []term
	for f, texts := range tool.texts() {
		length, w := a.read(texts), weightings[f]
		weight := w.weight / (1 - lengthEffect + lengthEffect*length/w.usualLength)
		for _, s := range a.field {
			a.counts[s.term] += weight * s.weight
			if field(f) == nameField && s.kind == wordTerm && s.weight == 1 && !s.vague && !slices.Contains(nameWords, s.term) {
				nameWords = append(nameWords, s.term)
			}
		}
	}
	for _, name := range namesOf(tool.Name) {
		a.counts[nameTerm.of(name)] = 1
	}
	if tool.Again != nil {
		tool.Definition = nil
	}
	terms := a.strongest()
	e := &entry{Tool: tool, terms: append(make([]term, 0, len(terms)+len(terms)/impactsInTerm+1), terms...)}
	for i, t := range e.terms {
		if slices.Contains(nameWords, t) {
			e.terms[i], e.terms[e.nameWords] = e.terms[e.nameWords], t
			e.nameWords++
		}
	}
	for i, t := range e.terms {
		count := a.counts[t]
		e.setImpact(i, impact(max(1, math.MaxUint8*count/(count+saturation))))
	}
	return e
}

// namesOf returns a tool's name in lower case, and the same without a server's prefix.
func namesOf(name string) []string {
	name = strings.ToLower(name)
	names := []string{name}
	for _, mark := range []string{".", "/", "__"} {
		if _, own, ok := strings.Cut(name, mark); ok {
			names = append(names, own)
		}
	}
	return names
}

// read puts the senses of a field's texts in a.field, and returns their length in words.
func (a *analyser) read(texts []string) (length float32) {
	a.field = a.field[:0]
	for _, text := range texts {
		for word := range words(fold(clip(text, maxField))) {
			if !isChinese(word) {
				senses := a.sensesOf(word)
				a.field = append(a.field, senses...)
				length += float32(min(len(senses), 1))
				continue
			}
			for single, pair := range grams(word) {
				if a.field = append(a.field, sense{term: wordTerm.of(single), weight: 1}); pair != "" {
					a.field = append(a.field, sense{term: wordTerm.of(pair), weight: 1})
				}
				length += 0.5
			}
		}
		if length > maxField {
			break
		}
	}
	return length
}

func (a *analyser) sensesOf(word string) []sense {
	senses, ok := a.senses[word]
	if !ok && len(word) <= maxWord {
		if len(a.senses) == maxRemembered {
			clear(a.senses)
		}
		word = strings.Clone(word) // or it would keep its whole text
		senses = vocabulary().senses(word)
		a.senses[word] = senses
	}
	return senses
}

// strongest returns the terms that were counted, up to maxTerms.
func (a *analyser) strongest() []term {
	a.terms = slices.AppendSeq(a.terms[:0], maps.Keys(a.counts))
	if len(a.terms) > maxTerms {
		slices.SortFunc(a.terms, func(s, t term) int { return cmp.Or(cmp.Compare(a.counts[t], a.counts[s]), cmp.Compare(s, t)) })
	}
	return a.terms[:min(len(a.terms), maxTerms)]
}
