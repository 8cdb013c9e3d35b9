package auditlog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/ops/console"
	"github.com/qifeng-gateway/qifeng/internal/state/audit"
)

// Search prints calls, or who received their results.
func (l Log) Search(ctx context.Context, query audit.Query, recipients, asJSON bool) error {
	source, err := l.Open(ctx)
	if err == nil && !query.Until.IsZero() && !query.Since.Before(query.Until) {
		err = errors.New("--until is not after --since; a date means the start of that day")
	}
	if err != nil {
		return console.Usage(err)
	}
	search := printRecords
	if recipients {
		search = printRecipients
	}
	report, err := search(source.Source, query, asJSON)
	if err != nil {
		return console.Usage(err)
	} else if err := report.Err(); err != nil {
		return err
	}
	fmt.Fprintln(os.Stderr, "searched:", describeChains(report.Chains))
	return nil
}

// tablePage is how many rows are held to be aligned, as a search may find millions.
const tablePage = 1000

func printRecords(source audit.Source, query audit.Query, asJSON bool) (*audit.Report, error) {
	if asJSON {
		return source.Search(query, console.JSONLine)
	}
	t, rows := console.NewTable("TIME", "REQUEST", "APP", "SUBJECT", "CALL", "RESULT", "RESOURCES", "ANSWER"), 0
	report, err := source.Search(query, func(r *audit.Record) error {
		result := words(string(r.Result), r.Code, r.End)
		if r.Unsigned != nil {
			result += " unsigned"
		}
		if r.Alert {
			result += " ALERT"
		}
		t.Row(r.Time.Format(time.RFC3339), fmt.Sprintf("%.16s", cmp.Or(r.Request, "(gateway)")), r.App, words(r.Subject),
			words(r.Route, r.Operation, r.Tool), result, words(r.Resources...), describeAnswer(r.Outcome))
		if rows++; rows%tablePage == 0 {
			return t.Flush()
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return report, t.Flush()
}

// describeAnswer says what a list showed, and what the guard changed.
func describeAnswer(o audit.Outcome) string {
	var parts []string
	if o.Listed != nil {
		parts = append(parts, fmt.Sprintf("listed:%d:%.8s", o.Listed.Count, o.Listed.Digest))
	}
	if o.Listed != nil && o.Listed.Found != nil {
		parts = append(parts, "found:"+strings.Join(o.Listed.Found, ","))
	}
	if o.Without != nil {
		parts = append(parts, "without:"+strings.Join(o.Without, ","))
	}
	for _, rule := range slices.Sorted(maps.Keys(o.Guard)) {
		parts = append(parts, fmt.Sprintf("guard:%s×%d", rule, o.Guard[rule]))
	}
	return words(parts...)
}

func printRecipients(source audit.Source, query audit.Query, asJSON bool) (*audit.Report, error) {
	recipients, report, err := source.Recipients(query)
	if err != nil || asJSON {
		return report, errors.Join(err, console.JSONLines(recipients))
	}
	t := console.NewTable("APP", "TENANT", "SUBJECT", "RECEIVED", "UNKNOWN", "FIRST", "LAST")
	for _, r := range recipients {
		t.Row(r.App, words(r.Tenant), words(r.Subject), r.Received, r.Unknown, r.First.Format(time.RFC3339), r.Last.Format(time.RFC3339))
	}
	return report, t.Flush()
}

// words fills a cell with those that are not empty.
func words(all ...string) string {
	present := slices.DeleteFunc(slices.Clone(all), func(word string) bool { return word == "" })
	return cmp.Or(strings.Join(present, " "), "-")
}

// Changes prints what operators changed.
func (l Log) Changes(ctx context.Context, since time.Time, asJSON bool) error {
	source, err := l.Open(ctx)
	if err != nil {
		return console.Usage(err)
	}
	report, err := source.Changes(func(r *audit.RecordedChange) error {
		if r.Time.Before(since) {
			return nil
		} else if asJSON {
			return console.JSONLine(r)
		}
		return printChange(r)
	})
	if err != nil {
		return console.Usage(err)
	}
	if source.waiting > 0 {
		fmt.Fprintln(os.Stderr, "changes that wait in the ledger for a gateway to record them:", source.waiting)
	}
	return report.Err()
}

func printChange(r *audit.RecordedChange) error {
	lines := []string{words(cmp.Or(r.At, r.Time).Format(time.RFC3339), string(r.Action), r.Target, "by", cmp.Or(r.By, "-"))}
	detail := func(name, value string) {
		if value != "" {
			lines = append(lines, "  "+name+": "+value)
		}
	}
	detail("only for the app", r.App)
	if detail("reason", r.Reason); !r.Until.IsZero() {
		detail("until", r.Until.Format(time.RFC3339))
	}
	detail("failed", r.Error)
	for _, item := range r.Items {
		detail(item.Name, cmp.Or(item.Before, "(none)")+" → "+cmp.Or(item.After, "(none)"))
	}
	for _, line := range lines {
		if _, err := fmt.Println(console.Printable(line)); err != nil {
			return err
		}
	}
	return nil
}
