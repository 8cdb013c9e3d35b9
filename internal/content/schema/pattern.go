package schema

import (
	"bytes"
	"errors"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dlclark/regexp2/v2"
	"github.com/santhosh-tekuri/jsonschema/v6"
)

const (
	// One match that backtracks cannot be interrupted, so it has limits of its own.
	maxBacktrackingTime  = 500 * time.Millisecond
	maxBacktrackingSlots = 1 << 17

	// RE2 may run each instruction for each character. It is interrupted after so many.
	instructionsPerLook = 1 << 20
)

// A pattern is run by RE2, in linear time, unless only backtracking can run it.
type pattern struct {
	source       string
	linear       *regexp.Regexp
	instructions int
	backtracking *regexp2.Regexp
}

func (p *pattern) String() string { return p.source }

// MatchString is for the library's validator, which is never run on a pattern of ours.
func (p *pattern) MatchString(string) bool { panic("a pattern is matched only within a budget") }

func comparePatterns(a, b jsonschema.Regexp) int { return strings.Compare(a.String(), b.String()) }

// Patterns are one schema's, by their source. The library asks for each at least twice.
type patterns map[string]*pattern

func (known patterns) compile(source string) (jsonschema.Regexp, error) {
	if known[source] == nil {
		p := &pattern{source: source}
		// What is no ECMAScript, such as (?i) or \A, comes from a server that speaks RE2.
		if err := p.asECMAScript(); err != nil && p.asRE2(source) != nil {
			return nil, err
		}
		known[source] = p
	}
	return known[source], nil
}

func (p *pattern) asECMAScript() error {
	plain, refersBack, err := translate(p.source)
	if err != nil || !refersBack && p.asRE2(plain) == nil { // RE2 would read \12 as octal
		return err
	}
	p.backtracking, err = regexp2.Compile(plain, regexp2.ECMAScript|regexp2.Unicode, regexp2.OptionMaxBacktrackingStackSize(maxBacktrackingSlots))
	if err == nil {
		p.backtracking.MatchTimeout = maxBacktrackingTime
	}
	return err
}

func (p *pattern) asRE2(source string) error {
	tree, err := syntax.Parse(source, syntax.Perl)
	if err != nil {
		return err
	}
	program, err := syntax.Compile(tree.Simplify())
	if err != nil {
		return err
	}
	p.instructions = len(program.Inst)
	p.linear, err = regexp.Compile(source)
	return err
}

// matches stops the check if it cannot tell.
func (c *check) matches(p *pattern, text []byte) (matched bool) {
	c.read(text)
	began := time.Now()
	switch {
	case p.linear == nil:
		matched = c.backtrack(p.backtracking, text)
	case len(text) <= instructionsPerLook/p.instructions:
		matched = p.linear.Match(text)
	default:
		matched = p.linear.MatchReader(&watchedText{bytes.NewReader(text), c, began, p.instructions, 0})
	}
	c.patternTime -= c.timeTaken(began)
	return matched
}

func (c *check) timeTaken(since time.Time) time.Duration {
	taken := time.Since(since)
	if c.look(); taken > c.patternTime {
		stop(errPatternTime)
	}
	return taken
}

func (c *check) backtrack(re *regexp2.Regexp, text []byte) bool {
	c.runes = slices.Grow(c.runes[:0], len(text))
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		c.runes, text = append(c.runes, r), text[size:]
	}
	matched, err := re.MatchRunes(c.runes)
	if errors.Is(err, regexp2.ErrBacktrackingStackLimit) {
		stop(errMemory)
	} else if err != nil {
		stop(errPatternTime)
	}
	return matched
}

// A watchedText stops the check in the midst of a long match.
type watchedText struct {
	*bytes.Reader
	check         *check
	began         time.Time
	perRune, work int
}

func (w *watchedText) ReadRune() (rune, int, error) {
	if w.work += w.perRune; w.work > instructionsPerLook {
		w.work = 0
		w.check.timeTaken(w.began)
	}
	return w.Reader.ReadRune()
}
