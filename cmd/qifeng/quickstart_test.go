package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/testkit"
)

// A reader follows a page's sh blocks in an empty folder, and saves each yaml
// block under the name in its first line. Only the ports are not the page's.
type reader struct {
	t                *testing.T
	dir              string
	gateway, adapter string
	ports            *strings.Replacer
	printed          strings.Builder
}

func TestQuickStartsWorkAsWritten(t *testing.T) {
	_, err := exec.LookPath("curl")
	testkit.Need(t, "curl", err)
	for name, shows := range map[string]string{
		"README.md":        `(?s)USD/CNY.*"tools"`,
		"README.zh-CN.md":  `(?s)"tools".*SUBMITTED.*COMPLETED.*USD/CNY`,
		"docs/partners.md": `(?s)"tools".*SUBMITTED.*COMPLETED.*USD/CNY`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := &reader{t: t, dir: t.TempDir(), gateway: testkit.FreeAddress(), adapter: testkit.FreeAddress()}
			r.ports = strings.NewReplacer("127.0.0.1:8443", r.gateway, "127.0.0.1:8444", r.adapter, "9000", testkit.FreePort())
			for _, b := range readPage(name).blocks {
				b.text = r.ports.Replace(b.text)
				r.follow(b)
			}
			matches(t, r.printed.String(), shows)
		})
	}
}

func (r *reader) follow(b block) {
	switch b.language {
	case "yaml":
		name, _, _ := strings.Cut(strings.TrimPrefix(b.text, "# "), "\n")
		succeed(r.t, os.WriteFile(filepath.Join(r.dir, name), []byte(b.text), 0o600))
	case "sh":
		for _, line := range b.lines() {
			r.enter(line)
		}
	}
}

func (r *reader) enter(line string) {
	switch {
	case line == "go install ./cmd/qifeng", line == "make test": // this binary is the command, and is the test
		return
	case strings.HasPrefix(line, "qifeng init "):
		line += " --listen " + r.gateway + " --adapter-listen " + r.adapter
	}
	command := exec.Command(strings.Fields(line)[0], arguments(line)...)
	if command.Args[0] == "qifeng" {
		command = exec.Command(testkit.Must(os.Executable()), arguments(line)...)
	}
	command.Dir, command.Env = r.dir, append(os.Environ(), "no_proxy=127.0.0.1")
	if p := launchCommand(r.t, command); strings.HasSuffix(line, "&") {
		p.awaitListening(r.t)
	} else if out := p.expectExit(r.t, 0, "").stdout.String(); line != "qifeng demo" { // it would show all that is looked for
		r.printed.WriteString(out)
	}
}
