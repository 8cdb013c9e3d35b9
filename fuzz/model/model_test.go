package model

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

// A variant is a model with some macros defined, and the claims that must then hold and fail.
type variant struct{ macros, holds, fails string }

func TestResuming(t *testing.T) {
	check(t, "resume.pml", []variant{
		{"AS_BUILT", "all", "never_recovers"},
		{"ROLLBACK", "all_but_loss", "no_loss never_recovers"},
		{"NO_FENCING", "", "no_loss no_repeat no_fork gaps_declared"},
		{"NO_RESYNC", "", "gaps_declared"},
		{"EARLY_END", "", "ends_whole"},
		{"ROLLBACK NO_CURSOR_EPOCH", "", "no_fork"},
	})
}

func TestPaying(t *testing.T) {
	check(t, "payment.pml", []variant{
		{"AS_BUILT", "all", "never_paid"},
		{"NEW_KEY", "", "booked_once"},
		{"KEEP_APPROVALS", "", "booked_approved"},
		{"SAME_PERSON", "", "booked_approved"},
		{"NOT_FOUND_CLOSES", "", "closed_known"},
		{"ABORT_NOT_STORED", "", "closed_known"},
		{"RESTORE_REOPENS", "", "closed_known"},
	})
}

func check(t *testing.T, model string, variants []variant) {
	_, err := exec.LookPath("spin")
	testkit.Need(t, "spin", err)
	for _, c := range variants {
		t.Run(c.macros, func(t *testing.T) {
			t.Parallel()
			dir := compile(t, model, c.macros, c.holds != "")
			for claim := range strings.FieldsSeq(c.holds) {
				report := run(t, dir, "./pan", "-n", "-w22", "-N", claim)
				if !strings.Contains(report, "errors: 0") || partial.MatchString(report) {
					t.Errorf("%s is not proved:\n%s", claim, report)
				}
				t.Logf("%s holds in %s", claim, states.FindString(report))
			}
			for claim := range strings.FieldsSeq(c.fails) {
				// An index out of range is a violated assertion too, but does not read as a claim does.
				if report := run(t, dir, "./pan", "-n", "-w22", "-N", claim); !broken.MatchString(report) {
					t.Errorf("%s has no counterexample:\n%s", claim, report)
				}
			}
		})
	}
}

var (
	partial = regexp.MustCompile(`too small|not completed|out of memory`)
	broken  = regexp.MustCompile(`assertion violated +!\( *!\( *!\([a-z_]+\)`)
	states  = regexp.MustCompile(`\d+ states`)
)

// compile returns the folder of pan, the verifier that spin writes. Only a full search repays optimising it.
func compile(t *testing.T, model, macros string, optimise bool) (dir string) {
	dir = t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, model), testkit.Must(os.ReadFile(model)), 0o600); err != nil {
		t.Fatal(err)
	}
	var args []string
	for name := range strings.FieldsSeq(macros) {
		args = append(args, "-D"+name)
	}
	run(t, dir, "spin", append(args, "-a", model)...)
	level := "-O0"
	if optimise {
		level = "-O1"
	}
	run(t, dir, "gcc", level, "-w", "-DSAFETY", "-o", "pan", "pan.c")
	return dir
}

func run(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), program, args...)
	command.Dir = dir
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%s %v: %v\n%s", program, args, err, output)
	}
	return string(output)
}
