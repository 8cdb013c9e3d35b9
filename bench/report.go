// Package bench measures a signer, the ledger, the relay and tool search, as "qifeng bench" does.
// docs/reviewers/performance.md gives the method. Relay and Ledger need Linux.
package bench

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

// A Report is one set of figures, in each of its forms.
type Report struct {
	// Table is for people, and its layout may change. JSON is for programs.
	Table, JSON []byte
	// Chart is an HTML page from HSM, and an SVG image from Relay if it measured
	// nginx's CPU time. Otherwise it is nil.
	Chart []byte
	// Missed, if not nil, says why what HSM measured did not meet its target.
	Missed error
}

// render takes a nil writeChart for figures that have none.
func render(figures interface{ writeTable(io.Writer) error }, writeChart func(io.Writer) error) (*Report, error) {
	var table, chart bytes.Buffer
	encoded, err := json.MarshalIndent(figures, "", "  ")
	if err = errors.Join(err, figures.writeTable(&table)); err == nil && writeChart != nil {
		err = writeChart(&chart)
	}
	if err != nil {
		return nil, err
	}
	return &Report{Table: table.Bytes(), JSON: append(encoded, '\n'), Chart: chart.Bytes()}, nil
}

// tell writes a line of progress, if anyone asked for it.
func tell(progress io.Writer, format string, args ...any) {
	if progress != nil {
		_, _ = fmt.Fprintf(progress, format+"\n", args...)
	}
}
