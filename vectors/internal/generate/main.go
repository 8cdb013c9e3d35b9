// Command generate writes the vectors, and the table of rules in docs/reviewers/vectors.md.
// Run it with "go generate ./vectors".
//
// It follows the documents and shares no code with the product, so each checks
// the other. Its keys are public and its randomness is fixed. As a main package
// it can be linked into nothing else.
package main

import (
	"log"
	"os"
	"path/filepath"
)

func main() {
	const root = ".."
	for path, content := range generate().files(root) {
		if err := os.WriteFile(filepath.Join(root, path), content, 0o644); err != nil {
			log.Fatal(err)
		}
	}
}

func generate() *set {
	s := new(set)
	s.keys()
	s.requests()
	s.admission()
	s.records()
	s.seals()
	s.heads()
	s.responses()
	s.framing()
	s.chains()
	s.limits()
	s.metas()
	s.tasks()
	s.encryption()
	s.evidence()
	s.keySets()
	s.contexts()
	s.audits()
	s.intents()
	s.submissions()
	s.statements()
	s.artifacts()
	return s
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
