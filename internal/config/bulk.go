package config

import (
	"errors"
	"io"
	"reflect"
	"strings"
	"sync"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// bulkSize is that from which a file is worth a quicker parser.
const bulkSize = 16 << 10

// parseBulk is parse for a file that may be large. The parser that explains mistakes well is slow, so a quicker one has
// the first try. That takes only what is plain, and leaves all else, and every mistake, to the other.
func parseBulk[File any](path, text string, into *File) (*document, error) {
	if len(text) >= bulkSize && utf8.ValidString(text) {
		var root yaml.Node
		var file File
		if documents := yaml.NewDecoder(strings.NewReader(text)); documents.Decode(&root) == nil && errors.Is(documents.Decode(new(yaml.Node)), io.EOF) &&
			len(root.Content) == 1 && fill(reflect.ValueOf(&file).Elem(), root.Content[0]) {
			*into = file
			return &document{path: path, locate: func() []place { return placesIn(path, text, new(File)) }}, nil
		}
	}
	return parse(path, text, into)
}

func placesIn(path, text string, into any) []place {
	if d, err := parse(path, text, into); err == nil {
		return d.places
	}
	return nil
}

// fill reports whether a node is plainly a value of the type, which is made of sections, lists of them, texts and flags.
func fill(value reflect.Value, node *yaml.Node) bool {
	if node.Style&yaml.TaggedStyle != 0 {
		return false
	}
	switch kind := value.Kind(); {
	case node.Kind == yaml.AliasNode: // which cannot loop, since no type holds itself
		return fill(value, node.Alias)
	case node.Kind == yaml.ScalarNode && kind == reflect.String:
		value.SetString(node.Value)
		return node.Tag == "!!str" || node.Tag == "!!int" || node.Tag == "!!timestamp" || node.Tag == "!!float" && !strings.ContainsAny(node.Value, "nN")
	case node.Kind == yaml.ScalarNode && kind == reflect.Bool:
		value.SetBool(strings.EqualFold(node.Value, "true"))
		return node.Tag == "!!bool"
	case node.Kind == yaml.SequenceNode && kind == reflect.Slice:
		value.Set(reflect.MakeSlice(value.Type(), len(node.Content), len(node.Content)))
		for i, item := range node.Content {
			if !fill(value.Index(i), item) {
				return false
			}
		}
		return true
	}
	return node.Kind == yaml.MappingNode && value.Kind() == reflect.Struct && fillSection(value, node.Content)
}

func fillSection(section reflect.Value, keysAndValues []*yaml.Node) bool {
	fields := fieldsOf(section.Type())
	for i := 0; i < len(keysAndValues); i += 2 {
		key := keysAndValues[i]
		for earlier := 0; earlier < i; earlier += 2 {
			if keysAndValues[earlier].Value == key.Value {
				return false
			}
		}
		if field := fields[key.Value]; field == nil || key.Kind != yaml.ScalarNode || !fill(section.FieldByIndex(field), keysAndValues[i+1]) {
			return false
		}
	}
	return true
}

var knownFields sync.Map

// fieldsOf returns the place of each key in a section's struct.
func fieldsOf(section reflect.Type) map[string][]int {
	if fields, known := knownFields.Load(section); known {
		return fields.(map[string][]int)
	}
	fields := map[string][]int{}
	for field := range section.Fields() {
		if name := field.Tag.Get("yaml"); name != ",inline" {
			fields[name] = field.Index
			continue
		}
		for name, below := range fieldsOf(field.Type) {
			fields[name] = append(field.Index[:1:1], below...)
		}
	}
	knownFields.Store(section, fields)
	return fields
}
