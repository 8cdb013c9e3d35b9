package search

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/qifeng-gateway/qifeng/internal/files/textfile"
)

// A Glossary says what the terms of a query mean. It is applied to queries alone, so a new one changes no entry.
type Glossary struct {
	synonyms map[string][]*concept // by a term's key
	hints    map[string][]string   // the terms that a key leads to, one way
	starts   map[string]bool       // each key, and each start of one
}

// A concept is a group of terms that mean the same.
type concept struct {
	label   string
	phrases []phrase
}

// A phrase is the terms that a tool must all have to be said to mention something.
type phrase []term

const maxTermUnits = 32

var starter = sync.OnceValue(func() *Glossary {
	g, err := ReadGlossary()
	if err != nil {
		panic(err) // only the embedded file was read
	}
	return g
})

// ReadGlossary returns the starter glossary with a bank's own files added.
//
// A line such as "征信, 信用报告, credit report" is a group of terms that mean the same. In a line such as "丢了, 不见了 => 挂失",
// those on the left lead to those on the right, but not back. A # starts a comment.
func ReadGlossary(paths ...string) (*Glossary, error) {
	g := &Glossary{map[string][]*concept{}, map[string][]string{}, map[string]bool{}}
	if err := g.add("the starter glossary", strings.Join(wordList("glossary.txt"), "\n")); err != nil {
		return nil, err
	}
	for _, path := range paths {
		text, err := textfile.Read(path)
		if err == nil {
			err = g.add(path, text)
		}
		if err != nil {
			return nil, err
		}
	}
	return g, nil
}

func (g *Glossary) add(source, text string) error {
	for i, line := range strings.Split(text, "\n") {
		if err := g.addLine(line); err != nil {
			return fmt.Errorf("%s:%d: %w", source, i+1, err)
		}
	}
	return nil
}

func (g *Glossary) addLine(line string) error {
	if !utf8.ValidString(line) {
		return errors.New("this is not UTF-8: save the file in that encoding")
	}
	line, _, _ = strings.Cut(fold(line), "#")
	left, right, oneWay := strings.Cut(line, "=>")
	terms, targets := listedTerms(left), listedTerms(right)
	switch {
	case !oneWay && len(terms) == 0:
		return nil
	case !oneWay && len(terms) == 1:
		return fmt.Errorf("%q stands alone: put commas between the terms that mean the same", terms[0])
	case oneWay && (len(terms) == 0 || len(targets) == 0 || strings.Contains(right, "=>")):
		return errors.New("a line may have one =>, with terms on both sides")
	}
	for _, text := range slices.Concat(terms, targets) {
		if n := len(units(text)); n == 0 || n > maxTermUnits {
			return fmt.Errorf("%q is no term: it needs from 1 to %d words, numbers or Chinese characters", text, maxTermUnits)
		}
	}
	group := newConcept(terms...)
	for _, text := range terms {
		key := ""
		for _, u := range units(text) {
			key += u.key
			g.starts[key] = true
		}
		if oneWay {
			g.hints[key] = append(g.hints[key], targets...)
		} else if !slices.Contains(g.synonyms[key], group) {
			g.synonyms[key] = append(g.synonyms[key], group)
		}
	}
	return nil
}

// listedTerms divides a line as people type it or a spreadsheet saves it.
func listedTerms(line string) (terms []string) {
	for text := range strings.FieldsFuncSeq(line, func(r rune) bool { return strings.ContainsRune(",、;\t", r) }) {
		if text = strings.Trim(text, ` "`); text != "" {
			terms = append(terms, text)
		}
	}
	return terms
}

func newConcept(terms ...string) *concept {
	c := &concept{label: strings.Join(terms, "/")}
	for _, text := range terms {
		var p phrase
		for word := range words(text) {
			p = append(p, termsOf(word)...)
		}
		if len(p) > 1 || len(p) == 1 && !strings.ContainsFunc(text, unicode.IsDigit) { // tools keep no digits, and 天 is too little of 7天
			c.phrases = append(c.phrases, p)
		}
	}
	return c
}

// termsOf returns what a tool has if it has a word.
func termsOf(word string) (terms []term) {
	switch {
	case !isChinese(word):
		if word = strings.ToLower(word); len(word) > 1 && !vocabulary().filler[word] {
			terms = append(terms, wordTerm.of(stem(word)))
		}
	case utf8.RuneCountInString(word) == 1:
		terms = append(terms, wordTerm.of(word))
	default:
		for _, pair := range grams(word) {
			if pair != "" {
				terms = append(terms, wordTerm.of(pair))
			}
		}
	}
	return terms
}

// A unit is what glossary terms are made of: a word, a number or a Chinese character.
type unit struct{ text, key string }

var unitPattern = regexp.MustCompile(`\p{Han}|\d+|[^\P{L}\p{Han}]+`)

func units(text string) (found []unit) {
	for _, u := range unitPattern.FindAllString(text, -1) {
		if isChinese(u) {
			found = append(found, unit{u, u})
		} else {
			found = append(found, unit{u + " ", stem(strings.ToLower(u)) + " "})
		}
	}
	return found
}

// A meaning is a concept that a term of a query stands for.
type meaning struct {
	said string
	*concept
}

// meanings finds the glossary's terms in a text. Terms may overlap, but one within another does not count: 信用卡 is not about 信用.
func (g *Glossary) meanings(text string) (found []meaning) {
	all, covered := units(text), 0
	for from := range all {
		var key, said, longestKey, longest string
		for to := from; to < len(all); to++ {
			if key, said = key+all[to].key, said+all[to].text; !g.starts[key] {
				break
			} else if to >= covered && (g.synonyms[key] != nil || g.hints[key] != nil) {
				longestKey, longest, covered = key, strings.TrimSpace(said), to+1
			}
		}
		for _, c := range g.concepts(longestKey) {
			found = append(found, meaning{longest, c})
		}
	}
	return found
}

// concepts returns a term's own groups, and those of the terms that it leads to.
func (g *Glossary) concepts(key string) []*concept {
	found := slices.Clone(g.synonyms[key])
	for _, target := range g.hints[key] {
		var targetKey strings.Builder
		for _, u := range units(target) {
			targetKey.WriteString(u.key)
		}
		if groups := g.synonyms[targetKey.String()]; groups != nil {
			found = append(found, groups...)
		} else {
			found = append(found, newConcept(target))
		}
	}
	return found
}
