package database

import (
	"context"
	"database/sql"
	"strconv"
	"strings"
)

// A Statement is SQL with the values of its $1, $2 and so on.
type Statement struct {
	text string
	args []any
}

// SQL makes a Statement. Its text must be the program's own.
func SQL(text string, args ...any) Statement { return Statement{text, args} }

// With returns a longer statement, in which each ? of the added text stands for the next of the values.
func (s Statement) With(text string, values ...any) Statement {
	var longer strings.Builder
	longer.WriteString(s.text + " ")
	for i, part := range strings.Split(text, "?") {
		if i > 0 {
			longer.WriteString("$" + strconv.Itoa(len(s.args)+i))
		}
		longer.WriteString(part)
	}
	return Statement{longer.String(), append(s.args[:len(s.args):len(s.args)], values...)}
}

// After returns the statement behind a text that has no values.
func (s Statement) After(text string) Statement { return Statement{text + " " + s.text, s.args} }

// In ends a statement with "IN" and a list that is not empty. The list is padded to a power of two, so that a server has few statements to prepare.
func In[T any](s Statement, values []T) Statement {
	var padded []any
	for n := 0; n < len(values) || n&(n-1) != 0; n++ {
		padded = append(padded, values[min(n, len(values)-1)])
	}
	return s.With("IN (?"+strings.Repeat(", ?", len(padded)-1)+")", padded...)
}

func (s Statement) exec(ctx context.Context, tx *sql.Tx) (changed int64, _ error) {
	result, err := tx.ExecContext(ctx, s.text, s.args...)
	if err != nil {
		return 0, unavailable(err)
	}
	return result.RowsAffected()
}
