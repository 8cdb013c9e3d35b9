package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/state/audit"
)

// tablePage is how many rows are held to be aligned, as a search may find millions.
const tablePage = 1000

func printJSONLines[T any](values []T) error {
	for _, value := range values {
		if err := printJSONLine(value); err != nil {
			return err
		}
	}
	return nil
}

func printChains(chains []*audit.Chain, asJSON bool) error {
	if asJSON {
		return printJSONLines(chains)
	}
	t := newTable("CHAIN", "GATEWAY", "FIRST", "LAST", "SEALED", "SEALED AT", "UNSEALED")
	for _, c := range chains {
		sealedAt := "-"
		if c.Sealed > 0 {
			sealedAt = c.SealedAt.Format(time.RFC3339)
		}
		t.row(c.Name, cmp.Or(c.Gateway, "-"), c.First, c.Last, c.Sealed, sealedAt, c.Unsealed)
	}
	for _, c := range chains {
		for _, note := range c.Notes {
			t.row(c.Name + ": " + note)
		}
		if c.Torn > 0 {
			t.row(fmt.Sprintf("%s: it ends in %d bytes of an unfinished line", c.Name, c.Torn))
		}
	}
	return t.Flush()
}

func describeChains(chains []*audit.Chain) string {
	var sealed uint64
	var unsealed int
	for _, c := range chains {
		if unsealed += c.Unsealed; c.Sealed > 0 {
			sealed += c.Sealed - c.First + 1
		}
	}
	text := fmt.Sprintf("%d sealed entries in %d chain", sealed, len(chains))
	if len(chains) != 1 {
		text += "s"
	}
	if unsealed > 0 {
		text += fmt.Sprintf("; %d more have no seal yet", unsealed)
	}
	return text
}

func printRecords(source audit.Source, query audit.Query, asJSON bool) (*audit.Report, error) {
	if asJSON {
		return source.Search(query, func(r *audit.Record) error { return printJSONLine(r) })
	}
	t, rows := newTable("TIME", "REQUEST", "APP", "SUBJECT", "CALL", "RESULT", "RESOURCES", "ANSWER"), 0
	report, err := source.Search(query, func(r *audit.Record) error {
		result := words(string(r.Result), r.Code, r.End)
		if r.Alert {
			result += " ALERT"
		}
		t.row(r.Time.Format(time.RFC3339), fmt.Sprintf("%.16s", cmp.Or(r.Request, "(gateway)")), r.App, words(r.Subject),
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
	for _, rule := range slices.Sorted(maps.Keys(o.Guard)) {
		parts = append(parts, fmt.Sprintf("guard:%s×%d", rule, o.Guard[rule]))
	}
	return words(parts...)
}

func printRecipients(source audit.Source, query audit.Query, asJSON bool) (*audit.Report, error) {
	recipients, report, err := source.Recipients(query)
	if err != nil || asJSON {
		return report, errors.Join(err, printJSONLines(recipients))
	}
	t := newTable("APP", "TENANT", "SUBJECT", "RECEIVED", "UNKNOWN", "FIRST", "LAST")
	for _, r := range recipients {
		t.row(r.App, words(r.Tenant), words(r.Subject), r.Received, r.Unknown, r.First.Format(time.RFC3339), r.Last.Format(time.RFC3339))
	}
	return report, t.Flush()
}

// words fills a cell with those that are not empty.
func words(all ...string) string {
	var present []string
	for _, word := range all {
		if word != "" {
			present = append(present, word)
		}
	}
	return cmp.Or(strings.Join(present, " "), "-")
}
