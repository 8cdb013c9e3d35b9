package search

import (
	"embed"
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/blevesearch/snowballstem"
	"github.com/blevesearch/snowballstem/english"
)

//go:embed words
var wordLists embed.FS

// wordList returns the lines of a file in words/, without comments and blank lines.
func wordList(name string) []string {
	text, _ := wordLists.ReadFile("words/" + name) // it is embedded
	return slices.DeleteFunc(strings.Split(string(text), "\n"), func(line string) bool { return line == "" || line[0] == '#' })
}

func wordsOfList(name string) []string { return strings.Fields(strings.Join(wordList(name), " ")) }

// The lists are read at first use, so a program that never searches does not pay for them.
var (
	traditional = sync.OnceValue(func() map[rune]rune {
		simplified := map[rune]rune{}
		for _, pair := range wordsOfList("traditional.txt") {
			runes := []rune(pair)
			simplified[runes[0]] = runes[1]
		}
		return simplified
	})
	vocabulary = sync.OnceValue(readVocabulary)
)

// A lexicon is what is known of English before any tool is seen.
type lexicon struct {
	filler map[string]bool     // by word
	vague  map[string]bool     // by stem
	topics map[string][]string // by stem
}

func readVocabulary() *lexicon {
	l := &lexicon{map[string]bool{}, map[string]bool{}, map[string][]string{}}
	for _, word := range wordsOfList("filler.txt") {
		l.filler[word] = true
	}
	for _, word := range wordsOfList("vague.txt") {
		l.vague[stem(word)] = true
	}
	for _, line := range wordList("topics.txt") {
		topic, members, _ := strings.Cut(line, ":")
		for member := range strings.FieldsSeq(members) {
			if key := stem(member); !slices.Contains(l.topics[key], topic) {
				l.topics[key] = append(l.topics[key], topic)
			}
		}
	}
	return l
}

// stem takes a word in lower case.
func stem(word string) string {
	env := snowballstem.NewEnv(word)
	english.Stem(env)
	return env.Current()
}

// A sense is one term that a word stands for, and how surely.
type sense struct {
	term   term
	kind   termKind
	weight float32
	label  string
	vague  bool
}

const (
	rootLength = 5
	partWeight = 0.7 // of each half of a compound
	maxWord    = 40  // a longer one is a key or a digest
)

// senses returns what a word in any letter case stands for: its stem first, then its root and its topics, and then
// those of its halves. Filler has none.
func (l *lexicon) senses(word string) []sense {
	word = strings.ToLower(word)
	if len(word) < 2 || len(word) > maxWord || l.filler[word] {
		return nil
	}
	found := l.sensesOf(word, 1)
	for _, part := range l.parts(word) {
		found = append(found, l.sensesOf(part, partWeight)...)
	}
	return found
}

func (l *lexicon) sensesOf(word string, weight float32) []sense {
	base := stem(word)
	found := []sense{{wordTerm.of(base), wordTerm, weight, word, l.vague[base]}}
	if len(base) >= rootLength {
		found = append(found, sense{term: rootTerm.of(base[:rootLength]), kind: rootTerm, weight: weight, label: "a word like " + word})
	}
	topics := l.topics[base]
	for _, topic := range topics { // a word of many topics says less about each
		share := weight / float32(math.Sqrt(float64(len(topics))))
		found = append(found, sense{term: topicTerm.of(topic), kind: topicTerm, weight: share, label: "the topic " + topic})
	}
	return found
}

// parts divides a word that is not known, such as "weatherbot", into two that are.
func (l *lexicon) parts(word string) []string {
	const shortest = 3
	knows := func(word string) bool { base := stem(word); return l.topics[base] != nil || l.vague[base] }
	if len(word) <= 2*shortest || !isASCII(word) || knows(word) {
		return nil
	}
	for at := len(word) - shortest; at >= shortest; at-- {
		if knows(word[:at]) && knows(word[at:]) {
			return []string{word[:at], word[at:]}
		}
	}
	return nil
}
