package guard

import (
	"bytes"
	"regexp"

	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
)

// captions are what an object's earlier members say of a later one, whose own name says nothing.
// Forms have {"label": …, "value": …}, and the results of queries {"columns": […], "rows": [[…]]}.
type captions struct {
	ofValue   []byte
	ofColumns [][]byte
}

// note takes each member in turn.
func (c *captions) note(name, value []byte) {
	switch c.ofValue = nil; string(name) {
	case "label", "name", "key":
		c.ofValue = value
	case "columns", "headers":
		c.ofColumns = nil
		for column := range jsonscan.Elements(value) {
			if named := jsonscan.Get(column, "name"); named != nil {
				column = named
			}
			if c.ofColumns = append(c.ofColumns, column); len(c.ofColumns) == maxColumns {
				break
			}
		}
	}
}

func (c *captions) isEmpty() bool { return c.ofValue == nil && c.ofColumns == nil }

// adopt spares most members the copying.
func (c *captions) adopt(other *captions) {
	if !c.isEmpty() || !other.isEmpty() {
		*c = *other
	}
}

// rename returns the names by which to judge a value that has that index in its list.
func (c *captions) rename(names [][]byte, index int) [][]byte {
	if len(names) == 0 {
		return nil
	}
	switch name := string(names[len(names)-1]); {
	case name == "value" && c.ofValue != nil:
		return [][]byte{c.ofValue}
	case (name == "rows" || name == "data") && index < len(c.ofColumns):
		return c.ofColumns[index : index+1]
	}
	return names
}

var (
	openValue = regexp.MustCompile(`"(?:label|name|key)": ?("[^"]*"), ?"value": ?"?$`)
	openRow   = regexp.MustCompile(`"(?:columns|headers)": ?\[([^\]{]*)\], ?"(?:rows|data)": ?\[(?:\[[^\]]*\], ?)*\[([^\]]*,)? ?"?$`)
)

// captionAtEnd returns the caption of the value that comes next, in JSON that is still arriving.
func captionAtEnd(text []byte) []byte {
	if found := openValue.FindSubmatch(lastBytes(text, labelWindow)); found != nil {
		return found[1]
	} else if found := openRow.FindSubmatch(text); found != nil {
		return cellAt(found[1], ',', max(0, countCells(found[2], ',')-1))
	}
	return nil
}

// namesAtEnd returns the last names on the way to the value that comes next, in JSON that is still arriving.
// They are names[first:], which spares an allocation.
func namesAtEnd(text []byte) (names [maxNames][]byte, first int) {
	text = bytes.TrimSuffix(text, []byte(`"`))
	for first = maxNames; first > 0; text = text[:lastOpenBrace(text)] {
		named, isMember := bytes.CutSuffix(bytes.TrimRight(text, " \t\r\n["), []byte(`":`))
		if !isMember {
			break
		}
		first--
		names[first] = named[bytes.LastIndexByte(named, '"')+1:]
	}
	return names, first
}

// lastOpenBrace returns 0 if all are closed.
func lastOpenBrace(text []byte) int {
	for at, closed := len(text)-1, 0; at > 0; at-- {
		switch text[at] {
		case '}':
			closed++
		case '{':
			if closed--; closed < 0 {
				return at
			}
		}
	}
	return 0
}
