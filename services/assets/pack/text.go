package pack

import (
	"cmp"
	"io/fs"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

var (
	scriptName = regexp.MustCompile(`(?i)(^|/)(scripts|hooks|bin)/[^/]+$|(^|/)(makefile|hooks\.json)$|` +
		`\.(sh|bash|zsh|fish|ps1|psm1|bat|cmd|vbs|py|pyc|ipynb|[mc]?js|[jt]sx|ts|rb|pl|php|lua|go|rs|r|awk|java|jar|class|exe|com|dll|so|dylib|wasm)$`)
	// inlineCommand is one that some hosts run as they load a skill.
	inlineCommand = regexp.MustCompile("(?m)(^|\\s)!`[^`\\n]+`|^\\s*```!")
	forgedMark    = regexp.MustCompile(`(?i)<!--\s*(begin|end)\s+extension`)
	// badName is what some system would read otherwise than as a plain name.
	badName = regexp.MustCompile(`[\\:*?"<>|\pC]`)
)

// isScript heeds the mode only of a file with no extension, since some file systems call every file executable.
func isScript(name, text string, mode fs.FileMode) bool {
	isProse := slices.Contains([]string{".md", ".txt"}, strings.ToLower(path.Ext(name)))
	return strings.HasPrefix(text, "#!") || !isProse && scriptName.MatchString(name) || path.Ext(name) == "" && mode&0o111 != 0 && !strings.EqualFold(path.Base(name), "license")
}

var invisible = []*unicode.RangeTable{unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp, unicode.Other_Default_Ignorable_Code_Point, unicode.Variation_Selector, unicode.Noncharacter_Code_Point}

// isHidden spares the two characters with which an emoji is written, but only after a symbol.
func isHidden(r, before rune) bool {
	const joiner, asEmoji = '\u200d', '\ufe0f'
	switch r {
	case '\n', '\t':
		return false
	case asEmoji:
		return !unicode.IsSymbol(before) && !strings.ContainsRune("0123456789#*ℹ‼⁉", before)
	case joiner:
		return before != asEmoji && (before < utf8.RuneSelf || !unicode.IsSymbol(before))
	}
	return (r < ' ' || r > '~') && unicode.IsOneOf(invisible, r)
}

func firstHidden(text string) (at int, _ rune) {
	var before rune
	for at, r := range text {
		if isHidden(r, before) {
			return at, r
		}
		before = r
	}
	return -1, 0
}

func lineOf(text string, offset int) int { return strings.Count(text[:max(offset, 0)], "\n") + 1 }

// maxAlike findings of one rule are enough for a file.
const maxAlike = 20

func (r *reader) checkText(name, text string) {
	if badName.MatchString(name) {
		r.findings.fail(r.at(name, 1), "contract/name", "Rename it", `a file's name may have no control, and none of \ : * ? " < > |`)
	}
	found := 0
	for i, line := range strings.Split(text, "\n") {
		if at, hidden := firstHidden(line); at >= 0 && found < maxAlike {
			r.findings.fail(r.at(name, i+1), "conflict/hidden", "Delete it", "U+%04X, in column %d, is invisible or changes the direction of writing", hidden, utf8.RuneCountInString(line[:at])+1)
			found++
		}
	}
	if !strings.EqualFold(path.Ext(name), ".md") {
		return
	}
	if at := inlineCommand.FindStringIndex(text); at != nil {
		r.findings.fail(r.at(name, lineOf(text, at[1])), "conflict/script", "Remove the exclamation mark", "some hosts run this as a command")
	}
	if at := forgedMark.FindStringIndex(text); at != nil {
		r.findings.fail(r.at(name, lineOf(text, at[0])), "conflict/mark", "Remove it", "only the registry marks where an extension begins and ends")
	}
	r.checkLinks(name, text)
}

// These find links in time that grows only with the text, which Markdown's own grammar does not allow.
var (
	fence    = regexp.MustCompile("^[\\s>]*(`{3,}|~{3,})")
	codeLine = regexp.MustCompile(`^(    |\t)\s*[^\s*+\d\[-]`)
	codeSpan = regexp.MustCompile("`[^`]*`")
	link     = regexp.MustCompile(`\]\(\s*(?:<([^<>]*)>|([^\s()<>]+))|^ {0,3}\[[^\]^]+\]:\s*(\S+)\s*$`)
)

func (r *reader) checkLinks(name, text string) {
	before, opened := len(r.findings), ""
	for i, line := range strings.Split(text, "\n") {
		if mark := fence.FindStringSubmatch(line); mark != nil && opened == "" {
			opened = mark[1]
		} else if mark != nil && strings.HasPrefix(mark[1], opened) {
			opened = ""
		}
		if opened != "" || !strings.Contains(line, "]") || codeLine.MatchString(line) {
			continue
		}
		for _, found := range link.FindAllStringSubmatch(codeSpan.ReplaceAllString(line, ""), -1) {
			if len(r.findings)-before < maxAlike {
				r.checkLink(name, i+1, cmp.Or(found[1:]...))
			}
		}
	}
}

func (r *reader) checkLink(name string, line int, destination string) {
	to, err := url.Parse(strings.ReplaceAll(destination, `\`, "/"))
	if err != nil || to.Scheme != "file" && (len(to.Scheme) > 1 || to.Host != "" || !strings.ContainsAny(to.Path, "./")) {
		return // it is a web address, an anchor or a placeholder
	}
	target := path.Join(path.Dir(name), to.Path)
	if _, exists := slices.BinarySearch(r.names, target); to.Scheme != "" || path.IsAbs(to.Path) || strings.HasPrefix(to.Path, "~") || !fs.ValidPath(target) {
		r.findings.fail(r.at(name, line), "contract/link", "Put the file in the skill's references, or name an asset in refs", "the link to %.200q leaves the folder", destination)
	} else if !exists && len(r.below(target)) == 0 {
		r.findings.fail(r.at(name, line), "contract/missing", "Add the file, or correct the link, whose letter case counts", "the link to %.200q leads to no file", destination)
	}
}
