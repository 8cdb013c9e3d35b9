package format

import (
	"bytes"
	"encoding/hex"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const (
	shortestRun = 1024 // that is written as a repeat
	lineWidth   = 160
)

// A piece stands for bytes that a string would show badly.
type piece struct {
	Hex    string `json:"hex,omitempty"`
	Repeat string `json:"repeat,omitempty"`
	Times  int    `json:"times,omitzero"`
}

// Decode reads a file.
func Decode(file []byte) (vectors []Vector, err error) {
	err = json.Unmarshal(file, &vectors, json.RejectUnknownMembers(true), json.WithUnmarshalers(json.UnmarshalFunc(joinPieces)))
	return vectors, err
}

// Encode writes a file.
func Encode(vectors []Vector) ([]byte, error) {
	compact, err := json.Marshal(vectors, json.Deterministic(true), json.WithMarshalers(json.MarshalFunc(splitPieces)))
	if err != nil {
		return nil, err
	}
	return append(layOut(nil, compact, "\n"), '\n'), nil
}

func joinPieces(list []byte, joined *[]byte) error {
	var values []jsontext.Value
	if err := json.Unmarshal(list, &values); err != nil {
		return err
	}
	for _, value := range values {
		var p piece
		var into any = &p
		if value.Kind() == '"' {
			p.Times, into = 1, &p.Repeat
		}
		if err := json.Unmarshal(value, into); err != nil {
			return err
		}
		raw, err := hex.DecodeString(p.Hex)
		if err != nil {
			return err
		}
		*joined = append(append(*joined, raw...), bytes.Repeat([]byte(p.Repeat), p.Times)...)
	}
	return nil
}

// splitPieces gives each line a piece. It shortens a long run of "a", the only filler in use.
func splitPieces(data []byte) ([]byte, error) {
	var pieces []any
	add := func(b []byte) {
		if !utf8.Valid(b) {
			pieces = append(pieces, piece{Hex: hex.EncodeToString(b)})
		} else if len(b) > 0 {
			pieces = append(pieces, string(b))
		}
	}
	run, separator := bytes.Repeat([]byte("a"), shortestRun), []byte("\n")
	if len(data) > 256<<10 { // thousands of frames
		separator = []byte("\n\n")
	}
	for line := range bytes.SplitAfterSeq(data, separator) {
		if start := bytes.Index(line, run); start >= 0 {
			rest := line[start:]
			for bytes.HasPrefix(rest, run) {
				rest = rest[len(run):]
			}
			rest = bytes.TrimLeft(rest, "a")
			add(line[:start])
			pieces, line = append(pieces, piece{Repeat: "a", Times: len(line) - start - len(rest)}), rest
		}
		add(line)
	}
	return json.Marshal(pieces)
}

// layOut opens up each value that is too long for a line. The value is valid JSON.
func layOut(dst []byte, value jsontext.Value, newline string) []byte {
	if len(value) <= lineWidth || value.Kind() == '"' {
		return append(dst, value...)
	}
	members := jsontext.NewDecoder(bytes.NewBuffer(value))
	_, _ = members.ReadToken()
	for separator := value[0]; members.PeekKind() != '}' && members.PeekKind() != ']'; separator = ',' {
		dst = append(append(dst, separator), newline+" "...)
		if value.Kind() == '{' {
			name, _ := members.ReadValue()
			dst = append(append(dst, name...), ": "...)
		}
		member, _ := members.ReadValue()
		dst = layOut(dst, member, newline+" ")
	}
	return append(append(dst, newline...), value[len(value)-1])
}
