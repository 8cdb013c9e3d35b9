package guard

import (
	"bytes"
	"cmp"
)

// maxRow is the longest line of a table that is followed from piece to piece.
const maxRow = 1 << 10

// A lead is what is kept of a text's earlier pieces, for the label of a number in a later one.
type lead struct {
	words   []byte // the last
	line    []byte // the start of the last, which is cut at maxRow
	header  []byte // of the table that the line may be in
	scratch []byte
}

func (l *lead) reset() { l.words, l.line, l.header = l.words[:0], l.line[:0], l.header[:0] }

func (l *lead) set(to *lead) {
	l.words, l.line, l.header = append(l.words[:0], to.words...), append(l.line[:0], to.line...), append(l.header[:0], to.header...)
}

// add takes the content of a JSON string.
func (l *lead) add(text []byte) {
	end := lastBytes(text, labelWindow)
	l.words = append(append(l.words[:0], lastBytes(l.words, labelWindow-len(end))...), end...)
	if bytes.IndexByte(text, '\\') >= 0 {
		if text = unescape(l.scratch[:0], text); cap(text) <= maxRow {
			l.scratch = text
		}
	}
	for len(text) > 0 {
		size := bytes.IndexByte(text, '\n') + 1
		if l.line = append(l.line, text[:min(cmp.Or(size, len(text)), maxRow-len(l.line))]...); size == 0 {
			return
		}
		l.endLine()
		text = text[size:]
	}
}

func (l *lead) endLine() {
	switch delimiter := delimiterOf(l.line); {
	case delimiter == 0 || len(l.line) == maxRow:
		l.header = l.header[:0]
	case delimiter != delimiterOf(l.header) || countCells(l.line, delimiter) != countCells(l.header, delimiter):
		l.header = append(l.header[:0], l.line...)
	}
	l.line = l.line[:0]
}

func (l *lead) mayHaveHeading() bool { return len(l.header) > 0 || len(l.line) > 0 && l.line[0] == '{' }

// heading returns the label of the column that the text is in, once it has gone on so.
// Until a line shows a delimiter, it may as well be the prose after a table.
func (l *lead) heading(more []byte) label {
	var then lead
	then.set(l)
	then.add(more)
	if caption := captionAtEnd(then.line); caption != nil && len(then.line) < maxRow {
		return labelOfHeading(caption).inRow(nil, ',')
	}
	delimiter := delimiterOf(then.header)
	if delimiter == 0 || delimiterOf(then.line) != delimiter || len(then.line) == maxRow {
		return unlabelled
	}
	return labelOfHeading(cellAt(then.header, delimiter, countCells(then.line, delimiter)-1)).inRow(then.line, delimiter)
}
