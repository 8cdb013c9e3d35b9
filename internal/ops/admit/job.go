package admit

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/files/durable"
	"github.com/qifeng-gateway/qifeng/internal/files/textfile"
)

// A Job is the flags of "qifeng admit".
type Job struct {
	Out                       string
	Only                      []string
	Embedded, LaxPolicy, Keep bool
}

// Run prints each case as it ends, and writes the reports.
func (j *Job) Run(ctx context.Context) error {
	command, err := os.Executable()
	if err = errors.Join(err, j.clearReports()); err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "qifeng-admit-")
	if err != nil {
		return err
	} else if j.Keep {
		defer fmt.Println("The deployment's folder is", dir)
	} else {
		defer func() { _ = os.RemoveAll(dir) }()
	}
	slog.SetDefault(slog.New(slog.DiscardHandler)) // the SDKs log each call there

	v := variant{Command: command, Dir: dir, LaxPolicy: j.LaxPolicy, Only: j.Only, Progress: os.Stdout}
	if v.embedIfNeeded(); j.Embedded {
		v.Embedded = "that was asked for"
	}
	report, err := play(ctx, v)
	if err != nil {
		return fmt.Errorf("the run did not finish, and there is no report: %w", err)
	}
	html, json := filepath.Join(j.Out, admissionHTML), filepath.Join(j.Out, admissionJSON)
	if err := errors.Join(durable.Replace(html, 0o644, report.WriteHTML), textfile.ReplaceJSON(json, report)); err != nil {
		return err
	}
	fmt.Println("\nNot covered:\n  " + strings.Join(report.NotCovered, "\n  "))
	fmt.Printf("\n%s. The reports are %s and %s.\n", report.Summary(), html, json)
	if !report.Passed {
		return errors.New(strings.Join(append([]string{"the admission run failed: " + report.Summary()}, report.Problems...), "\n"))
	}
	return nil
}

const admissionHTML, admissionJSON = "admission.html", "admission.json"

// clearReports finds a bad folder before the run, and leaves no earlier verdict to be taken for this one's.
func (j *Job) clearReports() error {
	if err := os.MkdirAll(j.Out, 0o755); err != nil {
		return fmt.Errorf("--out: %w", err)
	}
	for _, name := range []string{admissionHTML, admissionJSON} {
		path := filepath.Join(j.Out, name)
		if err := os.WriteFile(path, nil, 0o644); err != nil {
			return fmt.Errorf("--out: %w", err)
		} else if err := os.Remove(path); err != nil {
			return err
		}
	}
	return nil
}

func describeCase(c *Case) string {
	text := fmt.Sprintf("%-7s %-4s %s\n", map[Result]string{Passed: "ok", Failed: "FAILED", NotRun: "not run"}[c.Result], c.ID, c.Title)
	for _, check := range c.Checks() {
		if !check.Passed {
			text += fmt.Sprintf("             %-8s expected %q\n                      observed %q\n", check.Name, check.Expected, check.Observed)
		}
	}
	return text
}
