package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

// A reader types a page's commands into bash, in a set-up's folder or an empty one.
type reader struct {
	*setup
	t     *testing.T
	page  page
	ahead []typed  // yet to be entered, without the exceptions
	swaps []string // pairs of what the page says and what is typed
	home  string   // holds the command, and the shell's variables and functions
	env   []string
}

func newReader(t *testing.T, p page) *reader {
	r := &reader{setup: &setup{t: t, dir: t.TempDir()}, t: t, page: p, home: t.TempDir()}
	r.ahead = slices.DeleteFunc(p.commands(), func(command typed) bool { return excused(t, command.text) })
	succeed(t, os.Symlink(testkit.Must(os.Executable()), filepath.Join(r.home, "qifeng")))
	r.env = append(os.Environ(), "PATH="+r.home+":"+os.Getenv("PATH"), "BASH_ENV="+filepath.Join(r.home, "state"), "no_proxy=127.0.0.1,localhost")
	return r
}

// need skips the rest of the walk without these programs.
func (r *reader) need(programs ...string) {
	for _, program := range programs {
		_, err := exec.LookPath(program)
		testkit.Need(r.t, program, err)
	}
}

// swap has the reader type something else for a placeholder, port, path or duration. The latest swap wins.
func (r *reader) swap(says, types string) { r.swaps = slices.Insert(r.swaps, 0, says, types) }

func (r *reader) swapped(text string) string { return strings.NewReplacer(r.swaps...).Replace(text) }

// link puts a file or folder of the repository in the reader's folder.
func (r *reader) link(name, as string) {
	succeed(r.t, os.Symlink(testkit.Must(filepath.Abs(filepath.Join(repository, name))), r.path(as)))
}

// yaml returns the page's block that begins by naming this file.
func (r *reader) yaml(name string) string {
	r.t.Helper()
	i := slices.IndexFunc(r.page.blocks, func(b block) bool { return strings.HasPrefix(b.text, "# "+name+"\n") })
	if i < 0 {
		r.t.Fatalf("the page shows no %s", name)
	}
	return r.swapped(r.page.blocks[i].text)
}

// enter runs the page's next command, which must have the words in it. It must
// succeed, and print the pattern. The result is the pattern's last group.
func (r *reader) enter(words, prints string) string {
	r.t.Helper()
	return r.enterFor(0, words, prints)
}

// enterFor is enter for another exit code.
func (r *reader) enterFor(code int, words, prints string) string {
	r.t.Helper()
	command := r.next(words)
	printed := r.bash(code, command.text)
	if command.shown != "" {
		matches(r.t, strings.TrimSpace(printed), "^"+strings.ReplaceAll(regexp.QuoteMeta(command.shown), "…", "(?s:.*)")+"$")
	}
	return r.find(printed, prints)
}

// start enters a command that ends in &, and waits until it listens.
func (r *reader) start(words string) *process {
	r.t.Helper()
	command, background := strings.CutSuffix(r.next(words).text, " &")
	if !background {
		r.t.Fatalf("this would block the reader's terminal: %s", command)
	}
	return r.launch("exec " + command).awaitListening(r.t)
}

var changesTheMachine = regexp.MustCompile(`\b(sudo|runuser|useradd|systemctl|apt-get)\b|[ =>"']/(etc|usr|var|opt)\b`)

func (r *reader) next(words string) typed {
	r.t.Helper()
	if len(r.ahead) == 0 || !strings.Contains(r.ahead[0].text, words) {
		r.t.Fatalf("the walk expects %q, and the page goes on with %q", words, r.ahead)
	}
	command := typed{r.swapped(r.ahead[0].text), r.swapped(r.ahead[0].shown)}
	if r.ahead = r.ahead[1:]; changesTheMachine.MatchString(command.text) {
		r.t.Fatalf("this needs a swap or an exception, since it could change the machine: %s", command.text)
	}
	return command
}

// bash returns all that a script prints. Its variables and functions are there for the next.
func (r *reader) bash(code int, script string) string {
	r.t.Helper()
	p := r.launch(`set -aeo pipefail; trap '{ export -p; declare -f; } > "$BASH_ENV"' EXIT`+"\n"+script).expectExit(r.t, code, "")
	return p.stdout.String() + p.stderr.String()
}

func (r *reader) launch(script string) *process {
	command := exec.Command("bash", "-c", script)
	command.Dir, command.Env = r.dir, r.env
	return launchCommand(r.t, command)
}

// find requires a pattern, in which a dot also matches a line's end, and returns its last group.
func (r *reader) find(text, pattern string) string {
	r.t.Helper()
	match := regexp.MustCompile("(?s)" + pattern).FindStringSubmatch(text)
	if match == nil {
		r.t.Fatalf("want %s, got:\n%s", pattern, text)
	}
	return match[len(match)-1]
}

// silently is the pattern of a command that prints nothing.
const silently = `^$`
