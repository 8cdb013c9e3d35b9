package vectors

import (
	"go/scanner"
	"go/token"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/vectors/internal/format"
)

const argumentPage = "../docs/reviewers/argument.md"

func TestTheArgumentNamesVectorsThatAttack(t *testing.T) {
	page := string(must(os.ReadFile(argumentPage)))
	rows := regexp.MustCompile(`(?m)^\| Vectors \| (.*) \|$`).FindAllStringSubmatch(page, -1)
	if claims := strings.Count(page, "\n| Attacker |"); claims < 6 || len(rows) != claims {
		t.Errorf("%d claims have %d lists of vectors", claims, len(rows))
	}
	for _, row := range rows {
		for name := range strings.SplitSeq(strings.ReplaceAll(row[1], "`", ""), ", ") {
			named := slices.DeleteFunc(slices.Clone(frozen()), func(v format.Vector) bool {
				return v.Name != name && path.Dir(v.Name)+"/" != name
			})
			if len(named) == 0 || slices.ContainsFunc(named, func(v format.Vector) bool { return v.Expect.Error == "" }) {
				t.Errorf("%s names %d vectors, and must name only some that are refused", name, len(named))
			}
		}
	}
}

func TestTheArgumentListsEveryDomainLabel(t *testing.T) {
	_, table, _ := strings.Cut(string(must(os.ReadFile(argumentPage))), "\n## Domain labels\n")
	listed := map[string]string{}
	for _, row := range regexp.MustCompile("(?m)^\\| `([^`]+)` \\|.*\\| `([^`]+)` \\|$").FindAllStringSubmatch(table, -1) {
		listed[must(strconv.Unquote(row[1]))] = row[2]
	}
	used := labelsInCode()
	for label, folders := range used {
		if !slices.Contains(folders, listed[label]) {
			t.Errorf("%s must list %q, which is in %s", argumentPage, label, folders)
		}
		if len(folders) > 1 && !strings.HasPrefix(label, "BANK-") { // the self-test rebuilds an answer by itself
			t.Errorf("%q serves more than one purpose: it is in %s", label, folders)
		}
	}
	for label := range listed {
		if used[label] == nil {
			t.Errorf("no code has the label %q", label)
		}
	}
}

var (
	versionedLabel = regexp.MustCompile(`^[A-Z][A-Z0-9-]+-v\d+\n`)
	// A word and a line feed can be mere output, so they count only in a package that has keys at hand.
	plainLabel, hasKeys = regexp.MustCompile(`^[a-z][a-z0-9 -]*\n$`), regexp.MustCompile(`\b[vV]ault\.|"crypto/hmac"`)
	countedLabel        = regexp.MustCompile(`\bdigest\("(qifeng [^"]+)"`)
)

// labelsInCode gives the folders that have each label. It leaves out the tests, and the vectors with their false labels.
func labelsInCode() map[string][]string {
	repository, sources := os.DirFS(".."), map[string]string{}
	_ = fs.WalkDir(repository, ".", func(name string, entry fs.DirEntry, err error) error {
		if entry = must(entry, err); entry.IsDir() && slices.Contains([]string{".git", ".tools", "node_modules", "vectors"}, entry.Name()) {
			return fs.SkipDir
		} else if strings.HasSuffix(name, ".go") && !strings.HasSuffix(name, "_test.go") {
			sources[path.Dir(name)] += string(must(fs.ReadFile(repository, name)))
		}
		return nil
	})
	labels := map[string][]string{}
	for folder, source := range sources {
		found, keyed := map[string]bool{}, hasKeys.MatchString(source)
		for _, text := range literals(source) {
			if label := versionedLabel.FindString(text); label != "" {
				found[label] = true
			} else if keyed && plainLabel.MatchString(text) {
				found[text] = true
			}
		}
		for _, match := range countedLabel.FindAllStringSubmatch(source, -1) {
			found[match[1]] = true
		}
		for label := range found {
			labels[label] = append(labels[label], folder)
		}
	}
	return labels
}

func literals(source string) (texts []string) {
	var s scanner.Scanner
	s.Init(token.NewFileSet().AddFile("", -1, len(source)), []byte(source), nil, 0)
	for _, kind, text := s.Scan(); kind != token.EOF; _, kind, text = s.Scan() {
		if kind == token.STRING {
			texts = append(texts, must(strconv.Unquote(text)))
		}
	}
	return texts
}
