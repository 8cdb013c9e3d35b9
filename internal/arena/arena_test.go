package arena

import (
	"slices"
	"strconv"
	"strings"
	"testing"
)

func TestCopiesStayTheSameAndShareObjects(t *testing.T) {
	texts := []string{"", strings.Repeat("x", 2*largest)}
	for i := range 10_000 {
		texts = append(texts, strconv.Itoa(i))
	}
	copies := make([]string, len(texts))
	objects := testing.AllocsPerRun(1, func() {
		var a Strings
		for i, text := range texts {
			copies[i] = a.Clone(text)
		}
	})
	if !slices.Equal(copies, texts) || objects > 20 {
		t.Errorf("equal: %v, in %v objects", slices.Equal(copies, texts), objects)
	}
}
