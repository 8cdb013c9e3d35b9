package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"github.com/qifeng-gateway/qifeng/cmd/qifeng/internal/admit"
	"github.com/qifeng-gateway/qifeng/internal/dev/deployment"
)

type admitCommand struct {
	Out       string   `default:"." placeholder:"DIR" help:"The folder for admission.html and admission.json, which are replaced."`
	Only      []string `placeholder:"N" help:"Run only these groups or cases, such as 4 or 1.2,5."`
	Embedded  bool     `help:"Use one gateway with the embedded store and a software key, even if nginx, Redis and a C compiler are there."`
	LaxPolicy bool     `help:"Use a policy that permits everything, to see the run fail."`
	Keep      bool     `help:"Keep the stopped deployment's folder: its configs, logs and audit log."`
}

func (c *admitCommand) Validate() error { return admit.Selection(c.Only).Validate() }

func (c *admitCommand) Run(ctx context.Context) error {
	command, err := os.Executable()
	if err = errors.Join(err, c.clearReports()); err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "qifeng-admit-")
	if err != nil {
		return err
	} else if c.Keep {
		defer fmt.Println("The deployment's folder is", dir)
	} else {
		defer func() { _ = os.RemoveAll(dir) }()
	}
	slog.SetDefault(slog.New(slog.DiscardHandler)) // the SDKs log each call there

	options := admit.Options{Command: command, Dir: dir, LaxPolicy: c.LaxPolicy, Only: c.Only, Starting: printSetup, Played: printCase}
	if missing := deployment.Missing(); c.Embedded {
		options.Embedded = "that was asked for"
	} else if len(missing) > 0 {
		options.Embedded = "these are missing: " + strings.Join(missing, ", ")
	}
	report, err := admit.Run(ctx, options)
	if err != nil {
		return fmt.Errorf("the run did not finish, and there is no report: %w", err)
	}
	if err := errors.Join(c.write(admissionHTML, report.WriteHTML), c.write(admissionJSON, report.WriteJSON)); err != nil {
		return err
	}
	fmt.Println("\nNot covered:\n  " + strings.Join(report.NotCovered, "\n  "))
	fmt.Printf("\n%s. The reports are %s and %s.\n", report.Summary(), filepath.Join(c.Out, admissionHTML), filepath.Join(c.Out, admissionJSON))
	if !report.Passed {
		return errors.New(strings.Join(append([]string{"the admission run failed: " + report.Summary()}, report.Problems...), "\n"))
	}
	return nil
}

const admissionHTML, admissionJSON = "admission.html", "admission.json"

// clearReports finds a bad folder before the run, and leaves no earlier verdict to be taken for this one's.
func (c *admitCommand) clearReports() error {
	if err := os.MkdirAll(c.Out, 0o755); err != nil {
		return fmt.Errorf("--out: %w", err)
	}
	for _, name := range []string{admissionHTML, admissionJSON} {
		path := filepath.Join(c.Out, name)
		if err := os.WriteFile(path, nil, 0o644); err != nil {
			return fmt.Errorf("--out: %w", err)
		} else if err := os.Remove(path); err != nil {
			return err
		}
	}
	return nil
}

func (c *admitCommand) write(name string, render func(io.Writer) error) error {
	var text bytes.Buffer
	if err := render(&text); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(c.Out, name), text.Bytes(), 0o644)
}

func printSetup(setup *admit.Setup) {
	fmt.Printf("The %s set-up, with the %s policy. %s\n\n", setup.Kind, setup.Policy, setup.Description)
}

func printCase(c *admit.Case) {
	fmt.Printf("%-7s %-4s %s\n", map[admit.Result]string{admit.Passed: "ok", admit.Failed: "FAILED", admit.NotRun: "not run"}[c.Result], c.ID, c.Title)
	for _, check := range c.Checks() {
		if !check.Passed {
			fmt.Printf("             %-8s expected %q\n                      observed %q\n", check.Name, check.Expected, check.Observed)
		}
	}
}
