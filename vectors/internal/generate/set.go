package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/qifeng-gateway/qifeng/vectors/internal/format"
)

type (
	vector = format.Vector
	input  = format.Input
	answer = format.Answer
	pairs  = format.Pairs
)

// A set gathers the vectors, a group for each rule or few.
type set struct {
	groups []*group
}

type group struct {
	name    string
	rules   []string // quoted from the profile
	vectors []vector
}

// group starts the group that add fills.
func (s *set) group(name string, rules ...string) {
	s.groups = append(s.groups, &group{name: name, rules: rules})
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

func (s *set) add(purpose string, v vector) {
	g := s.groups[len(s.groups)-1]
	words := strings.NewReplacer("'", "", ",", "").Replace(strings.ToLower(purpose))
	v.Name, v.Purpose = g.name+"/"+strings.Trim(notInName.ReplaceAllString(words, "-"), "-"), purpose
	g.vectors = append(g.vectors, v)
}

func newVector(kind string, in input, expect answer, steps pairs) vector {
	return vector{Question: format.Question{Kind: kind, Input: in}, Expect: expect, Steps: steps}
}

// refused makes v a failure, of the first class or else one of the others.
func refused(v vector, classes ...string) vector {
	v.Expect, v.Also, v.Steps = answer{Error: classes[0]}, classes[1:], nil
	return v
}

// files returns what is generated, by its path from the repository's root.
func (s *set) files(root string) map[string][]byte {
	const page = "docs/reviewers/vectors.md"
	byPath := map[string][]vector{}
	for _, g := range s.groups {
		topic, _, _ := strings.Cut(g.name, "-")
		path := "vectors/data/" + topic + ".json"
		byPath[path] = append(byPath[path], g.vectors...)
	}
	before, _, _ := strings.Cut(string(must(os.ReadFile(filepath.Join(root, page)))), tablesStart)
	files := map[string][]byte{page: []byte(before + s.tables())}
	for path, vectors := range byPath {
		files[path] = must(format.Encode(vectors))
	}
	return files
}
