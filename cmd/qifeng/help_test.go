package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

func TestExamplesParseAndAreInTheHelp(t *testing.T) {
	for line := range strings.Lines(strings.ReplaceAll(examples, "\n\n", "\n")) {
		if parsed, err := newParser(t.Context()).Parse(arguments(line)); err != nil {
			t.Errorf("%s%v", line, err)
		} else if !strings.Contains(parsed.Selected().Detail, line) {
			t.Errorf("the help lacks %s", line)
		}
	}
	matches(t, launch(t, "check", "--help").expectExit(t, 0, "").stdout.String(), "Examples:\n\n +qifeng check -c dev/gateway.yaml\n")
}

func TestVersion(t *testing.T) {
	matches(t, launch(t, "version").expectExit(t, 0, "").stdout.String(), `^qifeng .*\nbuilt with: go1\..*\nHSM drivers: `)
}

func TestCandidates(t *testing.T) {
	root := newParser(t.Context()).Model.Node
	for before, want := range map[string]string{
		"card": "diff pin", "completion": "bash zsh fish", "completion zsh": "", "key convert a.pem --to": "pem sec1 der base64 hex",
		"serve -c": "", "bench": "relay hsm ledger search dispatch assets",
	} {
		got := slices.DeleteFunc(candidates(root, strings.Fields(before), false), func(c string) bool { return c == "" })
		if strings.Join(got, " ") != want {
			t.Errorf("after %q: got %q", before, got)
		}
	}
}

func TestCompletionInEachShell(t *testing.T) {
	dir := t.TempDir()
	succeed(t, os.Symlink(testkit.Must(os.Executable()), filepath.Join(dir, "qifeng")))
	t.Setenv("PATH", dir+string(os.PathListSeparator)+os.Getenv("PATH"))
	t.Setenv("HOME", dir)
	for shell, script := range map[string]string{
		"bash": `eval "$(qifeng completion bash)"; COMP_WORDS=(qifeng serve --fi); COMP_CWORD=2; _qifeng; echo "${COMPREPLY[@]}"`,
		// compadd works only in the line editor.
		"zsh":  `compdef() { :; }; compadd() { print -- ${(P)2}; }; eval "$(qifeng completion zsh)"; words=(qifeng serve --fi); CURRENT=3; _qifeng`,
		"fish": `qifeng completion fish | source; complete -C 'qifeng serve --fi'`,
	} {
		t.Run(shell, func(t *testing.T) {
			_, err := exec.LookPath(shell)
			testkit.Need(t, shell, err)
			if got, err := exec.Command(shell, "-c", script).CombinedOutput(); err != nil || string(got) != "--first-start\n" {
				t.Errorf("got %q, %v", got, err)
			}
		})
	}
}

func TestSlipsLeadToTheRightHelp(t *testing.T) {
	matches(t, launch(t, "help", "ledger", "list").expectExit(t, 0, "").stdout.String(), "^Usage: qifeng ledger list")
	matches(t, launch(t, "--version").expectExit(t, 0, "").stdout.String(), "HSM drivers")
	launch(t, "ledger", "list").expectExit(t, 2, `Run "qifeng ledger list --help"`)
	launch(t, "init", t.TempDir(), "--authority", "bank.example").expectExit(t, 2, "needs --production")
}
