package guard

import (
	"strings"
	"testing"
)

func TestEachWordHasOneMeaningAndCanBeFound(t *testing.T) {
	seen := map[string]bool{}
	for meaning, words := range glossary {
		for word := range strings.FieldsSeq(words) {
			if found, _ := lastTerm([]byte(word)); seen[word] || found != meaning {
				t.Errorf("%s is listed twice, or is too long", word)
			}
			seen[word] = true
		}
	}
}
