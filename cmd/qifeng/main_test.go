package main

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

// The test binary doubles as the command, so that processes run under -race too.
func TestMain(m *testing.M) {
	const asCommand = "QIFENG_TEST_AS_COMMAND"
	if os.Getenv(asCommand) != "" && slices.Index(os.Args, withoutPolicy) == 1 {
		serveWithoutPolicy(os.Args[2])
	} else if os.Getenv(asCommand) != "" {
		main()
	}
	_ = os.Setenv(asCommand, "1")
	_ = os.Setenv("GORACE", "atexit_sleep_ms=0")
	os.Exit(m.Run())
}

type process struct {
	*exec.Cmd
	stdout, stderr testkit.Log
}

func launch(t testing.TB, args ...string) *process {
	return launchCommand(t, exec.Command(testkit.Must(os.Executable()), args...))
}

func launchCommand(t testing.TB, command *exec.Cmd) *process {
	p := &process{Cmd: command}
	p.Stdout, p.Stderr = &p.stdout, &p.stderr
	if err := p.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if p.kill(); strings.Contains(p.stderr.String(), "DATA RACE") {
			t.Error(&p.stderr)
		} else if log := p.stderr.String(); t.Failed() && strings.Contains(log, "listening") {
			t.Logf("the log of %s ends:\n%s", p.Args[1], log[max(0, len(log)-4000):])
		}
	})
	return p
}

func (p *process) kill() {
	_ = p.Process.Kill()
	_ = p.Wait()
}

// expectExit waits, and requires an exit code and a text on standard error.
func (p *process) expectExit(t testing.TB, code int, says string) *process {
	t.Helper()
	if _ = p.Wait(); p.ProcessState.ExitCode() != code || !strings.Contains(p.stderr.String(), says) {
		t.Fatalf("%v: %s, want exit %d and %q\n%s", p.Args[1:], p.ProcessState, code, says, &p.stderr)
	}
	return p
}

// A setup is what init wrote, in front of a running upstream.
type setup struct {
	t                testing.TB
	dir, upstream    string
	gateway, adapter string
	partner          *config.Adapter
}

func initialise(t testing.TB, upstream http.Handler, flags ...string) *setup {
	server := httptest.NewServer(upstream)
	t.Cleanup(server.Close)
	s := &setup{t: t, dir: filepath.Join(t.TempDir(), "set up"), upstream: server.URL, gateway: testkit.FreeAddress(), adapter: testkit.FreeAddress()}
	launch(t, append([]string{"init", s.dir, "--upstream", server.URL, "--listen", s.gateway, "--adapter-listen", s.adapter}, flags...)...).expectExit(t, 0, "")
	s.partner = testkit.Must(config.LoadAdapter(s.path("adapter.yaml")))
	return s
}

func (s *setup) path(name string) string { return filepath.Join(s.dir, name) }

func (s *setup) write(name, text string) string {
	if err := os.WriteFile(s.path(name), []byte(text), 0o600); err != nil {
		s.t.Fatal(err)
	}
	return s.path(name)
}

func (s *setup) edit(name, old, replacement string) {
	s.t.Helper()
	text := string(testkit.Must(os.ReadFile(s.path(name))))
	if !strings.Contains(text, old) {
		s.t.Fatalf("%s lacks %q", name, old)
	}
	s.write(name, strings.Replace(text, old, replacement, 1))
}

func (s *setup) serve(flags ...string) *process {
	return s.listening(append([]string{"serve", "-c", s.path("gateway.yaml")}, flags...)...)
}

func (s *setup) serveAdapter() *process { return s.listening("adapter", "-c", s.path("adapter.yaml")) }

func (s *setup) listening(args ...string) *process { return launch(s.t, args...).awaitListening(s.t) }

func (p *process) awaitListening(t testing.TB) *process {
	testkit.Eventually(t, "it listens", func() bool {
		if strings.Contains(p.stderr.String(), "qifeng: ") {
			t.Fatal(&p.stderr)
		}
		return strings.Contains(strings.ReplaceAll(p.stderr.String(), "service listening", ""), "listening") // which comes before the gateway does
	})
	return p
}

func (s *setup) send(request *testbed.Request) *http.Response {
	return testbed.Dial(s.t, s.gateway).Send(request.Wire())
}
