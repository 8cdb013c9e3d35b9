package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/qifeng-gateway/qifeng/internal/state/ledgerops"
	"github.com/qifeng-gateway/qifeng/internal/state/revocation"
	"github.com/qifeng-gateway/qifeng/internal/state/tasklog"
	"github.com/qifeng-gateway/qifeng/internal/state/vault"
)

// printable escapes what a terminal would obey or hide. It does so as JSON does,
// so compact JSON keeps its meaning.
func printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		if strconv.IsPrint(r) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}

func printJSONLine(value any) error {
	line, err := json.Marshal(value)
	if err == nil {
		_, err = fmt.Println(printable(string(line)))
	}
	return err
}

type table struct{ *tabwriter.Writer }

func newTable(headings ...any) table {
	t := table{tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)}
	t.row(headings...)
	return t
}

func (t table) row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = printable(fmt.Sprint(cell))
	}
	_, _ = fmt.Fprintln(t, strings.Join(texts, "\t")) // Flush reports it
}

func (t table) task(s ledgerops.Summary) error {
	t.row(s.Route, s.ID, cmp.Or(s.App, "?"), s.State, s.Events, s.Bytes, s.Expires.Format(time.RFC3339))
	return nil
}

func printEvent(e tasklog.Event) error {
	mark := "-"
	if e.Resync {
		mark = "resync"
	}
	_, err := fmt.Printf("%s  %-6s  %s  %s\n", e.Cursor, mark, printable(cmp.Or(string(e.Type), "-")), printable(string(e.Data)))
	return err
}

func printEventJSON(e tasklog.Event) error {
	line := struct {
		Cursor string  `json:"cursor"`
		Resync bool    `json:"resync"`
		Type   string  `json:"type"`
		Data   *string `json:"data,omitempty"`
		Binary []byte  `json:"data_base64,omitempty"`
	}{Cursor: e.Cursor.String(), Resync: e.Resync, Type: string(e.Type), Binary: e.Data}
	if utf8.Valid(e.Data) {
		line.Data, line.Binary = new(string(e.Data)), nil
	}
	return printJSONLine(line)
}

func printRevocations(entries []revocation.Entry) error {
	t := newTable("KIND", "ID", "APP", "SINCE", "UNTIL", "REASON")
	for _, e := range entries {
		until := "-"
		if !e.Until.IsZero() {
			until = e.Until.Format(time.RFC3339)
		}
		t.row(e.Kind, e.ID, cmp.Or(e.App, "-"), e.At.Format(time.RFC3339), until, e.Reason)
	}
	return t.Flush()
}

func describe(c ledgerops.Counts) string {
	return fmt.Sprintf("%d tasks, %d events, %d records", c.Tasks, c.Events, c.Records)
}

func printCensus(census *ledgerops.Census, configured []vault.KeyID) error {
	fmt.Println("checked:", describe(census.Counts))
	t := newTable("KEY", "EVENTS", "RECORDS", "CONFIG")
	for i, id := range configured {
		t.row(id, census.ByKey[id].Events, census.ByKey[id].Records, fmt.Sprintf("ledger.keys[%d]", i))
	}
	for _, id := range slices.SortedFunc(maps.Keys(census.ByKey), func(a, b vault.KeyID) int { return bytes.Compare(a[:], b[:]) }) {
		if !slices.Contains(configured, id) {
			t.row(id, census.ByKey[id].Events, census.ByKey[id].Records, "missing")
		}
	}
	return t.Flush()
}
