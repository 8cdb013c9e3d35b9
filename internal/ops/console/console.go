// Package console is how a command speaks: in text that is safe for a terminal, and by its exit code.
package console

import (
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode/utf16"
)

// An ExitError is an error with an exit code other than 1.
type ExitError struct {
	Code int
	error
}

// Usage marks a fault in what a command was given, so that it is not taken for a verdict.
func Usage(err error) error { return ExitError{2, err} }

// Usagef is Usage with a format.
func Usagef(format string, args ...any) error { return Usage(fmt.Errorf(format, args...)) }

// Incomplete marks what failed no check, but is not whole.
func Incomplete(err error) error { return ExitError{3, err} }

// Printable escapes what a terminal would obey or hide. It does so as JSON does,
// so compact JSON keeps its meaning.
func Printable(text string) string {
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

// JSONLine prints a value.
func JSONLine[T any](value T) error { return JSONLines([]T{value}) }

// JSONLines prints a line for each value.
func JSONLines[T any](values []T) error {
	for _, value := range values {
		line, err := json.Marshal(value)
		if err != nil {
			return err
		} else if _, err := fmt.Println(Printable(string(line))); err != nil {
			return err
		}
	}
	return nil
}

// A Table is printed when it is flushed.
type Table struct{ *tabwriter.Writer }

// NewTable starts one on standard output.
func NewTable(headings ...any) Table {
	t := Table{tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)}
	t.Row(headings...)
	return t
}

// Row adds a line.
func (t Table) Row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = Printable(fmt.Sprint(cell))
	}
	_, _ = fmt.Fprintln(t, strings.Join(texts, "\t")) // Flush reports it
}

// List prints what each visits: as lines of JSON, or as the rows of a table.
func List[T any](asJSON bool, headings []any, cells func(T) []any, each func(visit func(T) error) error) error {
	if asJSON {
		return each(JSONLine[T])
	}
	table := NewTable(headings...)
	if err := each(func(value T) error {
		table.Row(cells(value)...)
		return nil
	}); err != nil {
		return err
	}
	return table.Flush()
}

// Time is the cell for a moment that may not be set.
func Time(at time.Time) string {
	if at.IsZero() {
		return "-"
	}
	return at.Format(time.RFC3339)
}
