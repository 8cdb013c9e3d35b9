package config

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/goccy/go-yaml"
)

// A Path leads to a value in a Draft, by keys and indexes.
type Path []any

// To returns a longer path.
func (p Path) To(steps ...any) Path { return slices.Concat(p, steps) }

func (p Path) String() (text string) {
	for _, step := range p {
		if i, isIndex := step.(int); isIndex {
			text += fmt.Sprintf("[%d]", i)
		} else {
			text += fmt.Sprint(".", step)
		}
	}
	return strings.TrimPrefix(text, ".")
}

// in returns the value at the path, or nil.
func (p Path) in(data any) any {
	for _, step := range p {
		list, _ := data.([]any)
		section, _ := data.(yaml.MapSlice)
		if i, isIndex := step.(int); isIndex && i < len(list) {
			data = list[i]
		} else if i := indexOfKey(section, step); i >= 0 {
			data = section[i].Value
		} else {
			return nil
		}
	}
	return data
}

func indexOfKey(section yaml.MapSlice, key any) int {
	return slices.IndexFunc(section, func(item yaml.MapItem) bool { return item.Key == key })
}

// alone returns data that has nothing but a value at the path.
func (p Path) alone(value any) any { return p.with(nil, value, true) }

// with returns a copy of data that has a value at the path, or for nil, none.
func (p Path) with(data, value any, insert bool) any {
	if len(p) == 0 {
		return value
	}
	value = p[1:].with(p[:1].in(data), value, insert)
	if i, isIndex := p[0].(int); isIndex {
		list, _ := data.([]any)
		return spliced(list, min(i, len(list)), value, value != nil, !insert || len(p) > 1)
	}
	section, _ := data.(yaml.MapSlice)
	i := indexOfKey(section, p[0])
	if i < 0 {
		i = len(section)
	}
	return yaml.MapSlice(spliced(section, i, yaml.MapItem{Key: p[0], Value: value}, value != nil, true))
}

// spliced returns a copy of a list, which at an index may have lost its item and may have gained one.
func spliced[T any](list []T, i int, item T, gains, loses bool) []T {
	head := append([]T{}, list[:i]...)
	if gains {
		head = append(head, item)
	}
	if loses && i < len(list) {
		i++
	}
	return append(head, list[i:]...)
}

// Section makes a mapping of keys and values in turn. It leaves out each key whose value is zero.
func Section(pairs ...any) (section yaml.MapSlice) {
	for pair := range slices.Chunk(pairs, 2) {
		if pair[1] != nil && !reflect.ValueOf(pair[1]).IsZero() {
			section = append(section, yaml.MapItem{Key: pair[0], Value: pair[1]})
		}
	}
	return section
}
