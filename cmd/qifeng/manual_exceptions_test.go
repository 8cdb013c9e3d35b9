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

// exceptions are the manual's commands that are not run, and what is checked in place of that.
var exceptions = []struct {
	pattern, because string
	check            func(t *testing.T, command string)
}{
	{`^make (test|race|lint|node|fuzz|soak|kills|dispatch-kills|payment-kills)\b`, "it is the test suite, or installs what that needs", makefileHasIt},
	{`^(\w+=\S+ )*go test `, "it is the test suite", selectsTests},
	{`^go install \./`, "the test binary is that command", buildsThisCommand},
	{`^go generate `, "it rewrites the clone, and the generator's test compares what it would write", hasAGenerator},
	{`^sudo apt-get install `, "it needs root", installedForTheTests},
	{`^useradd `, "it needs root", isTheUnitsUser},
	{`^systemctl `, "it needs systemd", unitAllowsIt},
	{`\bopenfga\b|^(fga|grant)\b|\$\(fga |^echo "\$store"$`, "it needs OpenFGA, which takes minutes to build", isBash},
}

// excused reports whether all of a line's commands are exceptions, and checks those that are.
func excused(t *testing.T, line string) bool {
	commands, found := strings.Split(line, " && "), 0
	for _, command := range commands {
		for _, e := range exceptions {
			if regexp.MustCompile(e.pattern).MatchString(command) {
				t.Logf("not run, since %s: %s", e.because, command)
				e.check(t, command)
				found++
				break
			}
		}
	}
	return found == len(commands)
}

// source joins the repository's files that match.
func source(pattern string) (text string) {
	for _, path := range testkit.Must(filepath.Glob(filepath.Join(repository, pattern))) {
		text += string(testkit.Must(os.ReadFile(path)))
	}
	return text
}

func declares(t *testing.T, files, pattern string) {
	t.Helper()
	if !regexp.MustCompile("(?m)" + pattern).MatchString(source(files)) {
		t.Errorf("nothing in %s matches %s", files, pattern)
	}
}

func makefileHasIt(t *testing.T, command string) {
	for _, word := range arguments(command) {
		name, value, variable := strings.Cut(word, "=")
		if !variable {
			declares(t, "Makefile", "^"+name+":")
		} else if declares(t, "Makefile", "^"+name+` \?=`); name == "FUZZ" {
			declares(t, "fuzz/*/*_test.go", `^func Fuzz\w*`+value)
		}
	}
}

func selectsTests(t *testing.T, command string) {
	args := arguments(command)
	folder := args[slices.IndexFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "./") })]
	files := filepath.Join(strings.TrimSuffix(folder, "..."), "*_test.go")
	declares(t, files, "^func Test")
	for i, arg := range args {
		if arg == "-run" {
			tests, _, _ := strings.Cut(args[i+1], "/")
			for test := range strings.SplitSeq(tests, "|") {
				declares(t, files, `^func Test\w*`+test)
			}
		} else if name, flag := strings.CutPrefix(arg, "-"); flag && !slices.Contains([]string{"race", "v", "timeout", "count"}, name) {
			declares(t, files, `flag\.\w+\("`+name+`"`)
		}
	}
}

func buildsThisCommand(t *testing.T, command string) {
	declares(t, filepath.Join(arguments(command)[1], "main.go"), `^package main$`)
}

func hasAGenerator(t *testing.T, command string) {
	declares(t, filepath.Join(arguments(command)[1], "*.go"), `^//go:generate `)
}

func installedForTheTests(t *testing.T, command string) {
	for _, name := range arguments(command)[2:] {
		declares(t, ".ci/install-packages", `[:(]`+name+`[ ;)]`)
	}
}

func isTheUnitsUser(t *testing.T, command string) {
	args := arguments(command)
	declares(t, "deploy/*.service", "^User="+args[len(args)-1]+"$")
}

func unitAllowsIt(t *testing.T, command string) {
	args := arguments(command)
	needs, known := map[string]string{"enable": "^WantedBy=", "reload": "^ExecReload="}[args[0]]
	if !known {
		t.Errorf("what does this need of the unit? %s", command)
	}
	declares(t, "deploy/"+args[len(args)-1]+".service", needs)
}

func isBash(t *testing.T, command string) {
	launchCommand(t, exec.Command("bash", "-n", "-c", command)).expectExit(t, 0, "")
}
