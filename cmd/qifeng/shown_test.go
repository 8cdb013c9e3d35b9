package main

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

// pagesAndExamples joins the manual and the runnable examples.
func pagesAndExamples(t *testing.T) string {
	var text strings.Builder
	succeed(t, filepath.WalkDir(repository, func(file string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains([]string{"internal", "node_modules", ".tools", ".git"}, entry.Name()):
			return fs.SkipDir
		case path.Ext(file) == ".md" && entry.Name() != "CHANGELOG.md", testkit.Must(path.Match("example*_test.go", entry.Name())):
			text.Write(testkit.Must(os.ReadFile(file)))
		}
		return nil
	}))
	return text.String()
}

func allMatches(pattern, text string) map[string]bool {
	found := map[string]bool{}
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found[match[1]] = true
	}
	return found
}

// shownGoNames picks, of the lines "folder: Name[.Member] type", what the text names and what that needs: the
// types in its signature, their fields and constants, and its package's errors. A method, or a field that is a function, must be named itself.
func shownGoNames(lines []string, text string) map[string]bool {
	needed := allMatches(`\b([a-z]\w*\.[A-Z]\w*)`, text)
	methods := allMatches("[.`]([A-Z]\\w*)", text+".String .Close .ServeHTTP .RoundTrip")
	quoted, shown := allMatches("`([A-Z]\\w*)[`.(]", text), map[string]bool{}
	for before := -1; before < len(shown); {
		before = len(shown)
		for _, line := range lines {
			words := strings.SplitN(line, " ", 3)
			name, member, _ := strings.Cut(words[1], ".")
			qualified, kind := path.Base(strings.TrimSuffix(words[0], ":"))+"."+name, words[2]
			wanted := needed[qualified] || quoted[name] || kind == "error" || needed[kind] && strings.HasPrefix(qualified, strings.Split(kind, ".")[0]+".")
			if member != "" {
				wanted = member == "Error" || needed[qualified] && (methods[member] || !strings.HasPrefix(kind, "func("))
			}
			if wanted && !shown[line] {
				shown[line], needed[qualified] = true, true
				for used := range allMatches(`\b([a-z]\w*\.[A-Z]\w*)`, kind) {
					needed[used] = true
				}
			}
		}
	}
	return shown
}
