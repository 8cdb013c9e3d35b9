package bench

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
)

func median(values []float64) float64 {
	slices.Sort(values)
	return (values[len(values)/2] + values[(len(values)-1)/2]) / 2
}

func cell(value float64, decimals int) string {
	if value == 0 {
		return "-"
	}
	return fmt.Sprintf("%.*f", decimals, value)
}

// writeRows aligns figures to the right, and prose to the left.
func writeRows(w io.Writer, rows [][]string, prose bool) error {
	align := tabwriter.AlignRight
	if prose {
		align = 0
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', align)
	for _, row := range rows {
		_, _ = fmt.Fprintln(table, strings.Join(row, "\t")+"\t") // Flush reports it
	}
	return table.Flush()
}

func writeTable(w io.Writer, rows [][]string, notes []string) error {
	if err := writeRows(w, rows, false); err != nil {
		return err
	}
	_, err := fmt.Fprintf(w, "\n%s\n", strings.Join(notes, "\n"))
	return err
}
