package main

import (
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/alecthomas/kong"

	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

const repository = "../.."

// A page is a Markdown file of the manual.
type page struct {
	name   string
	prose  string // all but the blocks
	blocks []block
}

// A block is fenced code.
type block struct{ language, text string }

var fence = regexp.MustCompile("(?ms)^( *)```(\\w*)\n(.*?)^ *```$")

func readPage(name string) page {
	text := string(testkit.Must(os.ReadFile(filepath.Join(repository, name))))
	p := page{name: name, prose: fence.ReplaceAllString(text, "")}
	for _, match := range fence.FindAllStringSubmatch(text, -1) {
		indent := regexp.MustCompile("(?m)^" + match[1])
		p.blocks = append(p.blocks, block{match[2], indent.ReplaceAllString(match[3], "")})
	}
	return p
}

func manual() (pages []page) {
	for _, pattern := range []string{"*.md", "docs/*.md", "docs/*/*.md", "sdk/*/README.md"} {
		for _, path := range testkit.Must(filepath.Glob(filepath.Join(repository, pattern))) {
			pages = append(pages, readPage(testkit.Must(filepath.Rel(repository, path))))
		}
	}
	return pages
}

// A typed command is one that a page tells its reader to enter.
type typed struct {
	text  string
	shown string // the output that a console block shows
}

var (
	trailingComment = regexp.MustCompile(`(?m) +# .*`)
	// A command goes on over indented lines, and a function up to its brace.
	inScript     = regexp.MustCompile(`(?m)^([^\s#].*(?:\n[ }].*)*)()`)
	inTranscript = regexp.MustCompile(`(?m)^\$ (.*)((?:\n[^$\n].*|\n$)*)`)
)

func (p page) commands() (commands []typed) {
	for _, b := range p.blocks {
		if pattern := map[string]*regexp.Regexp{"sh": inScript, "console": inTranscript}[b.language]; pattern != nil {
			for _, match := range pattern.FindAllStringSubmatch(b.text, -1) {
				commands = append(commands, typed{trailingComment.ReplaceAllString(match[1], ""), strings.TrimSpace(match[2])})
			}
		}
	}
	return commands
}

var shellWord = regexp.MustCompile(`'[^']*'|"[^"]*"|\S+`)

// arguments splits a command up to its first operator, and leaves out its name.
func arguments(command string) (args []string) {
	for _, word := range shellWord.FindAllString(command, -1)[1:] {
		if strings.ContainsAny(word[:1], "<>|&;") || strings.HasPrefix(word, "2>") {
			break
		}
		args = append(args, strings.Trim(word, `'"[]`))
	}
	return args
}

func TestManualsSentencesNameRealCommands(t *testing.T) {
	t.Parallel()
	inProse, tracer, parsed := regexp.MustCompile("`(qifeng\\s[^`]*)`"), newParser(t.Context()), 0
	for _, p := range manual() {
		for _, match := range inProse.FindAllStringSubmatch(p.prose, -1) {
			parsed++
			// A sentence may name a command or a flag without what must follow it.
			args := slices.DeleteFunc(arguments(match[1]), func(arg string) bool { return arg == "COMMAND" })
			if err := testkit.Must(kong.Trace(tracer, args)).Error; err != nil && !strings.Contains(err.Error(), `"EOL"`) {
				t.Errorf("%s: %s: %v", p.name, match[1], err)
			}
		}
	}
	if parsed < 50 {
		t.Errorf("only %d commands were found", parsed)
	}
}

// anchors returns those that GitHub gives the headings.
func (p page) anchors() (anchors []string) {
	dropped := regexp.MustCompile(`[^\pL\pN _-]`)
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(p.prose, -1) {
		anchors = append(anchors, strings.ReplaceAll(dropped.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-"))
	}
	return anchors
}

func TestManualsLinksLeadSomewhere(t *testing.T) {
	const index = "docs/README.md"
	link, pages := regexp.MustCompile(`\]\(([^)\s]+)\)`), manual()
	anchors, indexed := map[string][]string{}, map[string]bool{}
	for _, p := range pages {
		anchors[p.name] = p.anchors()
	}
	for _, p := range pages {
		for _, match := range link.FindAllStringSubmatch(p.prose, -1) {
			to, target := testkit.Must(url.Parse(match[1])), p.name
			if to.IsAbs() {
				continue
			} else if to.Path != "" {
				target = filepath.Join(filepath.Dir(p.name), to.Path)
			}
			if _, err := os.Stat(filepath.Join(repository, target)); err != nil {
				t.Errorf("%s: %v", p.name, err)
			} else if to.Fragment != "" && !slices.Contains(anchors[target], to.Fragment) {
				t.Errorf("%s: %s has no heading for #%s", p.name, target, to.Fragment)
			}
			indexed[target] = indexed[target] || p.name == index
		}
	}
	for _, p := range pages {
		if filepath.Dir(p.name) != "." && p.name != index && !indexed[p.name] {
			t.Errorf("%s does not list %s", index, p.name)
		}
	}
}
