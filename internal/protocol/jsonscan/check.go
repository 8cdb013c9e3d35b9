package jsonscan

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"sync"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// MaxDepth is how deep objects and lists may nest. Common parsers give out at about twice that.
const MaxDepth = 512

// ErrSyntax says that a text is not JSON to any parser.
var ErrSyntax = errors.New("not one JSON value in UTF-8")

// A decoder for a small text is used again, with the tables that it has grown.
const smallText = 8 << 10

var decoders = sync.Pool{New: func() any { return new(jsontext.Decoder) }}

// Check requires one JSON value that every parser reads alike. It takes linear
// time, and its errors give a place but quote nothing.
func Check(text []byte) error {
	tokens := new(jsontext.Decoder)
	if len(text) <= smallText {
		tokens = decoders.Get().(*jsontext.Decoder)
		defer decoders.Put(tokens)
	}
	tokens.Reset(bytes.NewBuffer(text)) // which it reads in place
	for {
		if _, err := tokens.ReadToken(); err != nil {
			return explain(text, err)
		}
		if depth := tokens.StackDepth(); depth > MaxDepth {
			return fmt.Errorf("nested deeper than %d levels at byte %d", MaxDepth, tokens.InputOffset()-1)
		} else if depth == 0 {
			break
		}
	}
	end := tokens.InputOffset()
	if _, err := tokens.ReadToken(); !errors.Is(err, io.EOF) {
		return fmt.Errorf("%w: more follows at byte %d", ErrSyntax, end)
	}
	return nil
}

func explain(text []byte, err error) error {
	syntax, placed := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case !placed:
		return ErrSyntax
	case errors.Is(err, jsontext.ErrDuplicateName):
		return fmt.Errorf("ambiguous: a key is repeated at byte %d", syntax.ByteOffset)
	case utf8.Valid(text) && json.Valid(text): // nothing else parts the two parsers
		return fmt.Errorf("ambiguous: half a surrogate pair is escaped at byte %d", syntax.ByteOffset)
	}
	return fmt.Errorf("%w: see byte %d", ErrSyntax, syntax.ByteOffset)
}

// Scalars yields each raw string, number, boolean and null that is reached from
// a checked object through objects alone. Each holds until the next.
func Scalars(object []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		tokens := jsontext.NewDecoder(bytes.NewBuffer(object))
		for {
			if kind := tokens.PeekKind(); kind == '{' || kind == '}' {
				_, _ = tokens.ReadToken()
				continue
			}
			value, err := tokens.ReadValue()
			_, read := tokens.StackIndex(tokens.StackDepth())
			if isName := read%2 == 1; err != nil || !isName && value[0] != '[' && !yield(value) {
				return
			}
		}
	}
}
