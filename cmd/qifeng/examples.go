package main

import (
	_ "embed"
	"strings"

	"github.com/alecthomas/kong"
)

//go:embed examples.txt
var examples string

// addExamples puts each line in the help of its command, and the first paragraph also in qifeng's own.
func addExamples(parser *kong.Kong) error {
	add := func(node *kong.Node, line string) {
		if !strings.Contains(node.Detail, "Examples:") {
			node.Detail += "\n\nExamples:\n\n"
		}
		node.Detail += "\t" + line
	}
	firstSteps, _, _ := strings.Cut(examples, "\n\n")
	for line := range strings.Lines(firstSteps) {
		add(parser.Model.Node, line)
	}
	for line := range strings.Lines(examples + serviceExamples) {
		if words := strings.Fields(line); len(words) > 0 {
			command, _ := commandOf(parser.Model.Node, words[1:])
			add(command, line)
		}
	}
	return nil
}
