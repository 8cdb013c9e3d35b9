package rendition

import (
	"bytes"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
)

// A Message is what a text says, apart from how it is spelt.
type Message struct {
	// Content is the same for all spellings.
	Content []byte
	labels  []label
	// blanks are the names of null members that the protocol does not define, in order.
	blanks []string
}

// A label is a member that routes or dates a message, and that SDKs keep from their callers.
type label struct {
	name, value string
	// usual says that an SDK may fill it in where there was none.
	usual bool
}

// anyID stands for the id that the adapter makes up for a server's question.
const anyID = `"\u0000"`

var anyIDLabel = label{name: "id", value: string(appendValue(nil, []byte(anyID), 0))}

// IsJSON reports whether the text had one reading as JSON. One with a member twice has not.
func (m Message) IsJSON() bool { return m.Content[0] != tagRaw }

// Read takes a text that is not JSON for its very bytes.
func (f Form) Read(text []byte) Message {
	r := reader{rules: rulesOf[f.Protocol], noting: true}
	content := r.appendContent(make([]byte, 0, len(text)+16), text)
	slices.Sort(r.blanks)
	return Message{content, r.labels, r.blanks}
}

// AppendContent appends the Content that Read would give, and spares the rest, which only a comparison needs.
func (f Form) AppendContent(dst, text []byte) (longer []byte, isJSON bool) {
	r := reader{rules: rulesOf[f.Protocol]}
	longer = r.appendContent(dst, text)
	return longer, longer[len(dst)] != tagRaw
}

// Covers reports whether a copy says just what m does. It may lack labels, but not the id of an envelope that it has.
func (m Message) Covers(shown Message) bool {
	for _, l := range shown.labels {
		if sealed, found := m.label(l.name); found && sealed.value != l.value && sealed != anyIDLabel || !found && !l.usual {
			return false
		}
	}
	for _, name := range shown.blanks { // which could say anything
		if _, sealed := slices.BinarySearch(m.blanks, name); !sealed {
			return false
		}
	}
	if _, enveloped := shown.label("jsonrpc"); enveloped {
		for _, name := range []string{"id", "method"} {
			_, sealed := m.label(name)
			if _, kept := shown.label(name); sealed && !kept {
				return false
			}
		}
	}
	return bytes.Equal(m.Content, shown.Content)
}

func (m Message) label(name string) (label, bool) {
	if i := slices.IndexFunc(m.labels, func(l label) bool { return l.name == name }); i >= 0 {
		return m.labels[i], true
	}
	return label{}, false
}

// A reader applies a protocol's rules to its own objects, and to nothing that they carry.
type reader struct {
	*rules      // or nil
	noting bool // labels and blanks
	labels []label
	blanks []string
}

func (r *reader) appendContent(dst, text []byte) []byte {
	if !jsontext.Value(text).IsValid() {
		return append(append(dst, tagRaw), text...)
	}
	if text = bytes.TrimSpace(text); r.rules == nil {
		return appendValue(dst, text, 0)
	}
	return r.appendPart(dst, r.unwrap(text), top, 0)
}

var noMembers = []byte("{}")

// unwrap returns the result or the params of a JSON-RPC message, which is all that SDKs hand over.
func (r *reader) unwrap(text []byte) []byte {
	var room [4]member
	members, inner, enveloped := appendMembers(room[:0], text), noMembers, false
	payloads := 0
	for _, m := range members {
		switch string(m.name) {
		case "jsonrpc", "method":
			enveloped = true
		case "id":
		case "result", "params":
			inner, payloads = m.value, payloads+1
		case "error":
			inner, payloads = slices.Concat([]byte(`{"error":`), m.value, []byte("}")), payloads+1
		default:
			return text
		}
	}
	if !enveloped || payloads > 1 {
		return text
	} else if !r.noting {
		return inner
	}
	for _, m := range members {
		switch name := string(m.name); name {
		case "jsonrpc", "id", "method":
			r.labels = append(r.labels, label{name: name, value: string(appendValue(nil, m.value, 0))})
		case "result", "params", "error":
			r.labels = append(r.labels, label{name: name})
		}
	}
	return inner
}

// top is the place of a message's outermost object. Any other is named for the member that holds it.
const top = ""

// appendPart appends one of the protocol's own values.
func (r *reader) appendPart(dst, value []byte, place string, depth int) []byte {
	switch {
	case depth > maxDepth, value[0] != '{' && value[0] != '[', value[0] == '[' && place == top:
		return appendValue(dst, value, depth)
	case value[0] == '[':
		dst = append(dst, '[')
		for element := range jsonscan.Elements(value) {
			dst = r.appendPart(dst, element, place, depth+1)
		}
		return append(dst, ']')
	}
	var room [8]member
	members := appendMembers(room[:0], value)
	if r.respell != nil {
		for i := range members {
			members[i] = r.respell(members[i])
		}
	}
	sortMembers(members)

	start, kept, wrapper, wrappedAt := len(dst), 0, "", 0
	dst = append(dst, '{')
	for _, m := range members {
		before, rule := len(dst), r.members[string(m.name)]
		if place == meta { // whose other names are anybody's
			rule = memberRule{labelIn: rule.labelIn}
		}
		dst = appendText(dst, m.name)
		at := len(dst)
		if rule.part != "" {
			dst = r.appendPart(dst, m.value, rule.part, depth+1)
		} else {
			dst = appendValue(dst, m.value, depth+1)
		}
		usual := rule.isDefault(dst[at:])
		switch isLabel := slices.Contains(rule.labelIn, place) && depth <= 1; {
		case string(m.value) == "null" && !rule.nullable && place != meta:
			if dst = dst[:before]; r.noting && !r.defines(m.name) {
				r.blanks = append(r.blanks, place+"/"+string(m.name))
			}
		case usual && !isLabel, isLabel && !r.noting:
			dst = dst[:before]
		case isLabel:
			r.labels, dst = append(r.labels, label{place + "/" + string(m.name), string(dst[at:]), usual}), dst[:before]
		case rule.wraps && place == top:
			wrapper, wrappedAt = rule.part, at
			fallthrough
		default:
			kept++
		}
	}
	if kept == 1 && wrapper != "" {
		if r.noting {
			r.labels = append(r.labels, label{name: "wrapper", value: wrapper})
		}
		return append(dst[:start], dst[wrappedAt:]...)
	}
	return append(dst, '}')
}
