package search

import (
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/files/textfile"
)

// A Glossary has groups of terms that mean the same.
type Glossary struct{ groups [][]string }

// ReadGlossary returns the starter glossary with a bank's own files added. Each line of a file is a group of terms that
// mean the same, with commas between them, as in "征信, 信用报告, credit report". A line that starts with # is a comment.
func ReadGlossary(paths ...string) (*Glossary, error) {
	g := new(Glossary)
	for _, path := range paths {
		text, err := textfile.Read(path)
		if err != nil {
			return nil, err
		}
		for line := range strings.Lines(text) {
			g.groups = append(g.groups, strings.Split(line, ","))
		}
	}
	return g, nil
}
