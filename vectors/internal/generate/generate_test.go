package main

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
)

const root = "../../.."

var generated = sync.OnceValue(generate)

func TestTheFilesHaveNotDrifted(t *testing.T) {
	files := generated().files(root)
	for path, want := range files {
		if got, _ := os.ReadFile(filepath.Join(root, path)); !bytes.Equal(got, want) {
			t.Errorf("%s is not what `go generate ./vectors` writes", path)
		}
	}
	for _, entry := range must(os.ReadDir(root + "/vectors/data")) {
		if files["vectors/data/"+entry.Name()] == nil {
			t.Errorf("the generator does not write %s", entry.Name())
		}
	}
}

var (
	sentenceEnd = regexp.MustCompile(`\.\**\s+`)
	tableHeads  = regexp.MustCompile(`(?m)^\|.*\n\|---.*\n`)
	notRules    = regexp.MustCompile("(?ms)```.*?```|^\\d\\. |^## 9\\..*^## 10\\.[^\n]*")
)

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

// profileRules returns each sentence, table row and group of formulas in the profile's sections 1 to 8, and from 10 on.
// A fenced block belongs to the sentence that introduces it.
func profileRules() (rules []string) {
	text := string(must(os.ReadFile(root + "/docs/reference/profile.md")))
	text = text[strings.Index(text, "## 1."):strings.Index(text, "## Notes")]
	for block := range strings.SplitSeq(notRules.ReplaceAllString(tableHeads.ReplaceAllString(text, ""), ""), "\n\n") {
		switch block = strings.Trim(block, "\n"); {
		case strings.HasPrefix(block, "|"):
			rules = append(rules, strings.Split(block, "\n")...)
		case !strings.HasPrefix(block, "#"):
			rules = append(rules, sentenceEnd.Split(oneLine(block), -1)...)
		}
	}
	return slices.DeleteFunc(rules, func(rule string) bool { return rule == "" })
}

func TestTheTableKeepsInStepWithTheProfile(t *testing.T) {
	rules := profileRules()
	var quotes []string
	for _, g := range generated().groups {
		if quotes = append(quotes, g.rules...); len(g.vectors) == 0 {
			t.Errorf("%s has no vectors", g.name)
		}
	}
	for _, b := range beyondVectors {
		quotes = append(quotes, b.rules...)
	}
	for _, quote := range quotes {
		if !slices.ContainsFunc(rules, func(rule string) bool { return strings.Contains(rule, quote) }) {
			t.Errorf("the profile no longer says %q", quote)
		}
	}
	for _, rule := range rules {
		if !slices.ContainsFunc(quotes, func(quote string) bool { return strings.Contains(rule, quote) }) {
			t.Errorf("neither a group of vectors nor beyondVectors quotes %q", rule)
		}
	}
}
