package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"regexp"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/state/audit"
)

type auditSearchCommand struct {
	auditFlags
	App        appID          `placeholder:"ID" help:"Only this app's calls."`
	Subject    searchText     `placeholder:"ID" help:"Only calls for this subject."`
	Tool       searchText     `placeholder:"NAME" help:"Only calls of this tool, and about its tasks."`
	Definition hexPrefix      `placeholder:"HEX" help:"Only this version of a tool: the SM3 of its pinned definition, or the start of it."`
	Request    hexPrefix      `placeholder:"HEX" help:"Only this request digest, or the start of it."`
	Resource   searchText     `placeholder:"[KIND:]ID" help:"Only calls that name this customer, account, task, context, prompt, uri or path."`
	Since      moment         `placeholder:"TIME" help:"From a date (UTC), a time with its zone, or a duration ago, such as 2h."`
	Until      moment         `placeholder:"TIME" help:"Before this time."`
	Result     []audit.Result `xor:"result" enum:"received,nothing,refused,unknown" placeholder:"RESULT" help:"Only calls that ended so: received, nothing, refused or unknown."`
	Alerts     bool           `help:"Only calls that raised an alert."`
	Recipients bool           `xor:"result" help:"List who received results, or may have, in place of the calls."`
	JSON       bool           `help:"Print a line of JSON for each."`
}

func (c *auditSearchCommand) Run(ctx context.Context, log *slog.Logger) error {
	source, err := c.source(ctx, log)
	if err == nil && !c.Until.at.IsZero() && !c.Since.at.Before(c.Until.at) {
		err = errors.New("--until is not after --since; a date means the start of that day")
	}
	if err != nil {
		return exitError{exitUsage, err}
	}
	search := printRecords
	if c.Recipients {
		search = printRecipients
	}
	report, err := search(source.Source, audit.Query{
		App: string(c.App), Subject: string(c.Subject), Tool: string(c.Tool), Definition: string(c.Definition), Request: string(c.Request),
		Resource: string(c.Resource), Since: c.Since.at, Until: c.Until.at, Results: c.Result, Alerts: c.Alerts,
	}, c.JSON)
	if err != nil {
		return exitError{exitUsage, err}
	} else if err := report.Err(); err != nil {
		return err
	}
	fmt.Fprintln(os.Stderr, "searched:", describeChains(report.Chains))
	return nil
}

// A searchText is never empty, which would match everything.
type searchText string

func (s *searchText) UnmarshalText(text []byte) error {
	if *s = searchText(text); len(text) == 0 {
		return errors.New("it is empty")
	}
	return nil
}

type hexPrefix string

var hexDigits = regexp.MustCompile(`^[0-9a-fA-F]{4,64}$`)

func (h *hexPrefix) UnmarshalText(text []byte) error {
	if *h = hexPrefix(text); !hexDigits.Match(text) {
		return errors.New("4 to 64 hex digits are expected")
	}
	return nil
}

type moment struct{ at time.Time }

func (m *moment) UnmarshalText(text []byte) (err error) {
	if ago, err := time.ParseDuration(string(text)); err == nil && ago >= 0 {
		m.at = time.Now().Add(-ago)
		return nil
	}
	for _, layout := range []string{time.DateOnly, time.RFC3339} {
		if m.at, err = time.Parse(layout, string(text)); err == nil {
			return nil
		}
	}
	return fmt.Errorf("%q is not a date, a time with its zone, or a duration, such as 2027-01-31, 2027-01-31T08:00:00+08:00 or 2h", text)
}
