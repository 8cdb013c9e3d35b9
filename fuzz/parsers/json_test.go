package parsers

import (
	"bytes"
	"encoding/json"
	"reflect"
	"regexp"
	"slices"
	"testing"
	"unicode/utf8"

	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
)

// decode reads valid JSON, and keeps the digits of its numbers.
func decode(text []byte) (value any) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	_ = decoder.Decode(&value)
	return value
}

var (
	jsonString = regexp.MustCompile(`"(\\.|[^"\\])*"`)
	// wholeEscape leaves only the escape of a lone surrogate.
	wholeEscape = regexp.MustCompile(`(?i)\\ud[89ab]..\\ud[c-f]..|\\u([^d]|d[0-7])|\\[^u]`)
)

// countMembers counts those of a decoded value, where a repeated name has left only one.
func countMembers(value any) (n, depth int) {
	var below []any
	switch value := value.(type) {
	case []any:
		below = value
	case object:
		for _, member := range value {
			n, below = n+1, append(below, member)
		}
	default:
		return 0, 0
	}
	for _, item := range below {
		m, d := countMembers(item)
		n, depth = n+m, max(depth, d)
	}
	return n, depth + 1
}

// hasOneReading reports whether a text is JSON without a repeated name or half a surrogate pair.
func hasOneReading(text []byte) bool {
	n, depth := countMembers(decode(text))
	return json.Valid(text) && utf8.Valid(text) && depth <= jsonscan.MaxDepth &&
		n == bytes.Count(jsonString.ReplaceAll(text, nil), []byte(":")) && !bytes.Contains(wholeEscape.ReplaceAll(text, nil), []byte(`\`))
}

// scan decodes a value as the gateway would find its way through it.
func scan(raw []byte) any {
	switch bytes.TrimSpace(raw)[0] {
	case '{':
		members := object{}
		for name, value := range jsonscan.Members(raw) {
			members[string(name)] = scan(value)
		}
		return members
	case '[':
		items := []any{}
		for item := range jsonscan.Elements(raw) {
			items = append(items, scan(item))
		}
		return items
	case '"':
		return string(jsonscan.Text(bytes.TrimSpace(raw)))
	}
	if !json.Valid(raw) {
		return raw
	}
	return decode(raw)
}

func FuzzJSONScan(f *testing.F) {
	f.Add([]byte(` {"a" : ["x", {"b":null}, [] , 1.5e3 ], "\u0062":"\"\\\ud83d\ude00", "":{ }, "n":-0} `))
	f.Add([]byte(`{"a":1,"\u0061":2}`))
	f.Add([]byte(`["\ud83d"]`))
	f.Add([]byte(`{"a":[1,"b`))
	f.Add([]byte(`{"a":[1,2],"b":[[true],null]}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		jsonscan.Without(text, "a") // these also meet text that nothing has checked
		_ = slices.Collect(jsonscan.Elements(text))
		err := jsonscan.Check(text)
		if want := hasOneReading(text); want != (err == nil) {
			t.Fatalf("it has one reading: %t, but Check says: %v", want, err)
		} else if !want {
			return
		}
		want := decode(text)
		if got := scan(text); !reflect.DeepEqual(got, want) {
			t.Fatalf("got %#v, want %#v", got, want)
		}
		if members, ok := want.(object); ok {
			delete(members, "a")
			delete(members, "A")
			if got := jsonscan.Without(text, "a"); !json.Valid(got) || !reflect.DeepEqual(decode(got), want) {
				t.Fatalf("without a, it is %s", got)
			}
		}
	})
}
