package guard

import (
	"bytes"
	"regexp"
)

// maxColumns is how many headings of a table are read.
const maxColumns = 256

// A table finds a number's column in Markdown, CSV or lines with tabs. It only
// moves forwards through one text, and no further than it is asked about.
type table struct {
	line      span // with its line break
	isRow     bool
	header    span // of the table that the line is in or starts
	delimiter byte // 0 if there is no header
	columns   int
	headings  []label // once a row has needed them

	cellEnd, cell int // the latest that was asked about
}

func (t *table) reset() {
	if t.line.to > 0 {
		*t = table{headings: t.headings[:0]}
	}
}

// heading returns the label of the column that a place is in.
func (t *table) heading(text []byte, at int) label {
	for t.line.to <= at {
		t.nextLine(text)
	}
	if !t.isRow || at < t.line.from {
		return unlabelled
	}
	for ; t.cellEnd <= at; t.cell++ {
		t.cellEnd += cellSize(text[t.cellEnd:t.line.to], t.delimiter)
	}
	if len(t.headings) == 0 {
		for rest := text[t.header.from:t.header.to]; len(rest) > 0 && len(t.headings) < maxColumns; {
			size := cellSize(rest, t.delimiter)
			t.headings, rest = append(t.headings, labelOfHeading(rest[:size])), rest[size:]
		}
	}
	if t.cell > len(t.headings) {
		return unlabelled
	}
	return t.headings[t.cell-1].inRow(text[t.line.from:t.line.to], t.delimiter)
}

func labelOfHeading(cell []byte) label {
	name := spellPlainly(nil, bytes.TrimRight(lastBytes(cell, labelWindow), ",\r\n"))
	found := new(labelReader).ofMember([][]byte{name})
	if found == unlabelled && periods.Match(name) {
		return period
	}
	return found
}

var periods = regexp.MustCompile(`\b(FY)?20\d\d|\b[QH][1-4]\b|[本上同]期|[期年月季][初末]|[本上今去]年|\d月`)

// inRow lets a row's first cell name a figure for a period.
func (l label) inRow(row []byte, delimiter byte) label {
	if l != period {
		return l
	}
	if labelOfHeading(cellAt(bytes.TrimLeft(row, "| "), delimiter, 0)) == amount {
		return quantity
	}
	return unlabelled
}

func (t *table) nextLine(text []byte) {
	t.line = span{t.line.to, len(text)}
	if end := bytes.IndexByte(text[t.line.from:], '\n'); end >= 0 {
		t.line.to = t.line.from + end + 1
	}
	line := text[t.line.from:t.line.to]
	t.cellEnd, t.cell = t.line.from, 0
	if t.isRow = t.delimiter != 0 && countCells(line, t.delimiter) == t.columns && !isSentence(line, t.delimiter); t.isRow || t.line.to == len(text) {
		return
	}
	if t.header, t.delimiter, t.headings = t.line, delimiterOf(line), t.headings[:0]; t.delimiter != 0 {
		t.columns = countCells(line, t.delimiter)
	}
}

// delimiterOf returns 0 for a line that is no header.
func delimiterOf(line []byte) byte {
	for _, c := range []byte("|\t") {
		if bytes.IndexByte(line, c) >= 0 {
			return c
		}
	}
	if bytes.IndexByte(line, ',') >= 0 && !bytes.Contains(line, []byte(", ")) { // as a sentence would
		return ','
	}
	return 0
}

// isSentence is true of a line whose commas have spaces after them.
func isSentence(line []byte, delimiter byte) bool {
	return delimiter == ',' && bytes.HasPrefix(line[cellSize(line, delimiter):], []byte(" "))
}

func countCells(line []byte, delimiter byte) (cells int) {
	for line = bytes.TrimRight(line, " \r\n"); len(line) > 0; cells++ {
		size := cellSize(line, delimiter)
		if size == len(line) && line[size-1] == delimiter { // and an empty one after it
			cells++
		}
		line = line[size:]
	}
	return cells
}

func cellAt(line []byte, delimiter byte, index int) []byte {
	for range index {
		line = line[cellSize(line, delimiter):]
	}
	return line[:cellSize(line, delimiter)]
}

// cellSize includes the delimiter.
func cellSize(line []byte, delimiter byte) int {
	quoted := false
	for i, c := range line {
		if quoted = quoted != (c == '"'); c == delimiter && !quoted {
			return i + 1
		}
	}
	return len(line)
}
