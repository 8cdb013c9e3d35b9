package main

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/emmansun/gmsm/sm3"
	"github.com/gowebpki/jcs"
)

// Bytes are held in strings here, so that + is the profile's ||.

func hash(data string) string {
	digest := sm3.Sum([]byte(data))
	return string(digest[:])
}

func toHex(data string) string      { return hex.EncodeToString([]byte(data)) }
func toBase64(data string) string   { return base64.StdEncoding.EncodeToString([]byte(data)) }
func fromBase64(text string) string { return string(must(base64.StdEncoding.DecodeString(text))) }
func filler(size int) string        { return strings.Repeat("a", size) }

// fixed stands in for random bytes.
func fixed(label string, size int) string { return hash("qifeng test vector: " + label)[:size] }

type object map[string]any

var null = json.RawMessage("null")

// with returns a copy with more members. A nil value removes one.
func (o object) with(members object) object {
	merged := object{}
	maps.Copy(merged, o)
	maps.Copy(merged, members)
	maps.DeleteFunc(merged, func(_ string, value any) bool { return value == nil })
	return merged
}

func (o object) canonical() string { return string(must(jcs.Transform(must(json.Marshal(o))))) }

// An edit puts a fault, or an oddity, into bytes. The nil edit leaves them alone.
type edit func(string) string

func (e edit) apply(text string) string {
	if e == nil {
		return text
	}
	edited := e(text)
	if edited == text {
		panic("an edit changed nothing, so its vector would not test its purpose: " + text)
	}
	return edited
}

// replace edits the first match.
func replace(pattern, template string) edit {
	re := regexp.MustCompile(pattern)
	return func(text string) string {
		at := re.FindStringSubmatchIndex(text)
		if at == nil {
			return text
		}
		return text[:at[0]] + string(re.ExpandString(nil, template, text, at)) + text[at[1]:]
	}
}

func replaceAll(old, with string) edit {
	return func(text string) string { return strings.ReplaceAll(text, old, with) }
}

func becomes(other string) edit { return func(string) string { return other } }
func prefix(start string) edit  { return func(text string) string { return start + text } }
func suffix(end string) edit    { return func(text string) string { return text + end } }
func shorten(by int) edit       { return func(text string) string { return text[:len(text)-by] } }

// flip changes one bit of a byte, counted from the end if negative.
func flip(at int) edit {
	return func(text string) string {
		b := []byte(text)
		b[(at+len(b))%len(b)] ^= 1
		return string(b)
	}
}

// member edits a record's string, and keeps the record canonical.
func member(name string, e edit) edit {
	return func(record string) string {
		var o object
		if err := json.Unmarshal([]byte(record), &o); err != nil {
			panic(err)
		}
		return o.with(object{name: e.apply(o[name].(string))}).canonical()
	}
}

// spareBits sets a bit that base64 leaves unused before its padding, and that lenient decoders ignore.
func spareBits(text string) string {
	b := []byte(text)
	b[slices.Index(b, '=')-1]++
	return string(b)
}

func unpadded(text string) string { return strings.TrimRight(text, "=") }

var urlAlphabet edit = strings.NewReplacer("+", "-", "/", "_").Replace

// A fault is an edit and its description.
type fault struct {
	what string
	edit edit
}

// badBase64 spoils padded text in ways that a lenient decoder forgives.
var badBase64 = []fault{
	{"without padding", unpadded},
	{"with spare bits set", spareBits},
	{"with extra padding", suffix("=")},
	{"with a space inside", replace(`^....`, "$0 ")},
}
