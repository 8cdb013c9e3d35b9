package a2arpc

import (
	"cmp"
	"errors"

	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
)

// A writer builds JSON from pieces of valid JSON. It keeps its first error.
type writer struct {
	out []byte
	err error
	// older says that it turns 1.0 into 0.3, and not the other way.
	older bool
}

// A convert writes a value in the other version's form.
type convert func(w *writer, value []byte)

func keep(w *writer, value []byte) { w.out = append(w.out, value...) }

func (w *writer) write(text string) { w.out = append(w.out, text...) }

func (w *writer) fail(err error) { w.err = cmp.Or(w.err, err) }

// name begins a member of the open object.
func (w *writer) name(name string) {
	if w.out[len(w.out)-1] != '{' {
		w.write(",")
	}
	w.out = append(append(append(w.out, '"'), name...), '"', ':')
}

// member writes nothing for a value that is absent.
func (w *writer) member(name string, value []byte, write convert) {
	if value != nil {
		w.name(name)
		write(w, value)
	}
}

// text writes a member that is a string, unless that is empty.
func (w *writer) text(name, value string) {
	if value != "" {
		w.member(name, jsonscan.Quote(value), keep)
	}
}

// literal writes a member whose value is given as JSON.
func (w *writer) literal(name, value string) {
	w.name(name)
	w.write(value)
}

// pick refuses an object in which another parser could find other values.
func (w *writer) pick(values [][]byte, object []byte, names ...string) {
	if object != nil && object[0] != '{' {
		w.fail(errors.New("a JSON object is expected"))
	}
	w.fail(jsonscan.PickInto(values, object, names...))
}

func each(write convert) convert {
	return func(w *writer, list []byte) {
		if list[0] != '[' {
			w.fail(errors.New("a JSON list is expected"))
		}
		w.write("[")
		for item := range jsonscan.Elements(list) {
			if w.out[len(w.out)-1] != '[' {
				w.write(",")
			}
			write(w, item)
		}
		w.write("]")
	}
}
