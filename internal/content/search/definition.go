package search

import (
	"bytes"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
)

// A field is a place where a tool is described.
type field int

const (
	nameField field = iota
	aliasField
	descriptionField
	exampleField
	domainField
	parameterField
	fieldCount
)

var fieldNames = [fieldCount]string{"name", "aliases", "description", "examples", "domain", "parameters"}

// texts returns what a tool says in each field.
func (t *Tool) texts() (texts [fieldCount][]string) {
	texts[nameField], texts[exampleField], texts[domainField] = []string{t.Name}, t.Examples, []string{t.Domain}
	texts[aliasField] = append(texts[aliasField], t.Aliases...)
	decoder := decoders.Get().(*jsontext.Decoder)
	defer decoders.Put(decoder)
	definition := t.Definition
	if definition == nil && t.Again != nil {
		definition = t.Again()
	}
	decoder.Reset(bytes.NewBuffer(definition), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	for path := []string{}; ; { // the names of the members that the decoder is in, or "" for a list
		token, err := decoder.ReadToken()
		if err != nil {
			return texts
		}
		switch container, read := decoder.StackIndex(decoder.StackDepth()); {
		case token.Kind() == '{' || token.Kind() == '[':
			path = append(path, "")
		case token.Kind() == '}' || token.Kind() == ']':
			path = path[:len(path)-1]
		case token.Kind() != '"':
		case container == '{' && read%2 == 1:
			if path[len(path)-1] = token.String(); isInSchema(path) && path[len(path)-2] == "properties" {
				texts[parameterField] = append(texts[parameterField], path[len(path)-1])
			}
		default:
			if f, ok := fieldAt(path); ok {
				texts[f] = append(texts[f], token.String())
			}
		}
	}
}

var decoders = sync.Pool{New: func() any { return new(jsontext.Decoder) }}

func isInSchema(path []string) bool {
	return len(path) > 1 && (path[0] == "inputSchema" || path[0] == "outputSchema")
}

// fieldAt returns the field that a string of a definition belongs to.
func fieldAt(path []string) (field, bool) {
	switch last := len(path) - 1; {
	case isInSchema(path):
		return parameterField, path[last] == "description" || path[last] == "title" || path[last-1] == "enum"
	case last == 0 && path[0] == "description":
		return descriptionField, true
	}
	return aliasField, slices.Equal(path, []string{"title"}) || slices.Equal(path, []string{"annotations", "title"})
}

// maxSummary is in characters, and keeps Chinese within the 512 tokens that common models take.
const maxSummary = 480

// summary is the tool as a model reads it.
func (t *Tool) summary() string {
	texts := t.texts()
	return clip(strings.Join(strings.Fields(strings.Join(slices.Concat(texts[:]...), " ")), " "), maxSummary)
}

func clip(text string, characters int) string {
	for at := range text {
		if characters--; characters < 0 {
			return text[:at]
		}
	}
	return text
}
