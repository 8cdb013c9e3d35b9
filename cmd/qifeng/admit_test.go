package main

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/dev/deployment"
	"github.com/qifeng-gateway/qifeng/internal/ops/admit"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

// admitted waits for a run, and returns its report, its page, and its cases by result.
func admitted(t *testing.T, p *process, out string, code int) (report admit.Report, page string, cases map[admit.Result][]string) {
	t.Helper()
	if _ = p.Wait(); p.ProcessState.ExitCode() != code {
		t.Fatalf("%s\n%s%s", p.ProcessState, &p.stdout, &p.stderr)
	}
	if err := json.Unmarshal(testkit.Must(os.ReadFile(filepath.Join(out, "admission.json"))), &report); err != nil {
		t.Fatal(err)
	}
	cases = map[admit.Result][]string{}
	for _, group := range report.Groups {
		for _, c := range group.Cases {
			cases[c.Result] = append(cases[c.Result], c.ID)
		}
	}
	return report, string(testkit.Must(os.ReadFile(filepath.Join(out, "admission.html")))), cases
}

// The cases are this project's end-to-end tests too, so all of them run on both stores.
func TestAdmit(t *testing.T) {
	kept, out, laxOut := t.TempDir(), t.TempDir(), t.TempDir()
	t.Setenv("TMPDIR", kept)
	path := os.Getenv("PATH")
	t.Setenv("PATH", "")
	lax := launch(t, "admit", "--keep", "--lax-policy", "--out", laxOut)
	t.Setenv("PATH", path)

	t.Run("the full set-up passes", func(t *testing.T) {
		if missing := deployment.Missing(); len(missing) > 0 {
			testkit.Need(t, "the full set-up", errors.New(strings.Join(missing, ", ")))
		}
		report, page, cases := admitted(t, launch(t, "admit", "--keep", "--out", out), out, 0)
		if !report.Passed || report.Setup.Kind != "full" || len(report.Groups) != 10 || len(cases[admit.NotRun]) > 0 {
			t.Errorf("%s on the %s set-up", report.Summary(), report.Setup.Kind)
		}
		matches(t, page, `(?s)Passed\..*simulated HSM.*TLCP.*tool_changed`)
	})
	t.Run("a lax policy fails the cases that rest on policy", func(t *testing.T) {
		report, page, cases := admitted(t, lax, laxOut, 1)
		if report.Passed || len(report.Problems) > 0 || !slices.Equal(cases[admit.Failed], []string{"4.2", "4.3", "4.4"}) || !slices.Equal(cases[admit.NotRun], []string{"1.6", "3.10", "10.8"}) {
			t.Errorf("%s%s", &lax.stdout, &lax.stderr)
		}
		matches(t, page, `(?s)FAILED\..*lax policy.*embedded set-up.*missing: .*redis-server.*✗ Outcome.*✗ Upstream.*✗ Audit`)
	})

	logs := testkit.Must(filepath.Glob(filepath.Join(kept, "*", "logs", "*")))
	if len(logs) == 0 {
		t.Error("no log was kept")
	}
	for _, name := range logs {
		if log := string(testkit.Must(os.ReadFile(name))); strings.Contains(log, "DATA RACE") {
			t.Error(log)
		}
	}
}

func TestAdmitCatchesSlips(t *testing.T) {
	launch(t, "admit", "--only", "4,88").expectExit(t, 2, `"88" is neither a group`)
	launch(t, "admit", "--out", filepath.Join(os.DevNull, "reports")).expectExit(t, 1, "--out")
}
