package rendition

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strconv"

	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
)

// This file gives each JSON value one encoding, and no two values the same.
// The keys of stored evidence are made from it, so it never changes.

// maxDepth is the nesting below which a value is compared as it is spelt.
const maxDepth = 100

const tagRaw, tagString, tagNumber = 'r', 's', '#'

type member struct{ name, value []byte }

func appendMembers(members []member, object []byte) []member {
	for name, value := range jsonscan.Members(object) {
		members = append(members, member{name, value})
	}
	return members
}

func sortMembers(members []member) {
	slices.SortStableFunc(members, func(a, b member) int { return bytes.Compare(a.name, b.name) })
}

func appendSized(dst []byte, tag byte, text []byte) []byte {
	return append(binary.AppendUvarint(append(dst, tag), uint64(len(text))), text...)
}

func appendText(dst, text []byte) []byte { return appendSized(dst, tagString, text) }

// appendValue takes valid JSON.
func appendValue(dst, value []byte, depth int) []byte {
	switch first := value[0]; {
	case first == '"':
		return appendText(dst, jsonscan.Text(value))
	case first == 't', first == 'f', first == 'n':
		return append(dst, first)
	case first != '{' && first != '[':
		return appendNumber(dst, value)
	case depth > maxDepth:
		return appendSized(dst, tagRaw, value)
	case first == '[':
		dst = append(dst, '[')
		for element := range jsonscan.Elements(value) {
			dst = appendValue(dst, element, depth+1)
		}
		return append(dst, ']')
	}
	var room [8]member
	members := appendMembers(room[:0], value)
	sortMembers(members)
	dst = append(dst, '{')
	for _, m := range members {
		dst = appendValue(appendText(dst, m.name), m.value, depth+1)
	}
	return append(dst, '}')
}

// appendNumber keeps every digit: it writes the sign, the digits without zeros at either end, and the power of ten.
func appendNumber(dst, number []byte) []byte {
	mantissa, exponent := number, int64(0)
	if at := bytes.IndexAny(number, "eE"); at >= 0 {
		var err error
		if exponent, err = strconv.ParseInt(string(number[at+1:]), 10, 48); err != nil {
			return appendSized(dst, tagRaw, number)
		}
		mantissa = number[:at]
	}
	mantissa, negative := bytes.CutPrefix(mantissa, []byte("-"))
	whole, fraction, _ := bytes.Cut(mantissa, []byte("."))
	var room [32]byte
	all := bytes.TrimLeft(append(append(room[:0], whole...), fraction...), "0")
	digits := bytes.TrimRight(all, "0")
	if dst = append(dst, tagNumber); len(digits) == 0 {
		return append(dst, ';')
	} else if negative {
		dst = append(dst, '-')
	}
	dst = append(append(dst, digits...), 'e')
	return append(strconv.AppendInt(dst, exponent+int64(len(all)-len(digits)-len(fraction)), 10), ';')
}
