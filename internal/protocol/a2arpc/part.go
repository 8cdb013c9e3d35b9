package a2arpc

import (
	"bytes"
	"errors"
	"slices"

	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
)

// In 0.3, data is an object. The SDKs carry any other value as {"value": ...}, with this flag in the part's metadata.
const wrappedFlag = "data_part_compat"

var errEmptyPart = errors.New("a part has no content of its kind")

func part(w *writer, object []byte) {
	if w.write("{"); w.older {
		olderPart(w, object)
	} else {
		currentPart(w, object)
	}
	w.write("}")
}

func olderPart(w *writer, object []byte) {
	var values [7][]byte
	w.pick(values[:], object, "text", "raw", "url", "data", "mediaType", "filename", "metadata")
	text, raw, url, data, metadata := values[0], values[1], values[2], values[3], values[6]
	switch {
	case text != nil:
		w.literal("kind", `"text"`)
		w.member("text", text, keep)
	case raw != nil || url != nil:
		w.literal("kind", `"file"`)
		w.literal("file", "{")
		w.member("bytes", raw, keep)
		w.member("uri", url, keep)
		w.member("mimeType", values[4], keep)
		w.member("name", values[5], keep)
		w.write("}")
	case data != nil && data[0] == '{':
		w.literal("kind", `"data"`)
		w.member("data", data, keep)
		metadata = unflagged(metadata) // or its reader would unwrap other data than was checked
	default:
		if data = jsonscan.Get(object, "data"); data == nil { // null is data too
			w.fail(errEmptyPart)
		}
		w.literal("kind", `"data"`)
		w.literal("data", "{")
		w.member("value", data, keep)
		w.write("}")
		metadata = flagged(metadata)
	}
	w.member("metadata", metadata, keep)
}

func currentPart(w *writer, object []byte) {
	var values [5][]byte
	var file [4][]byte
	w.pick(values[:], object, "kind", "text", "file", "data", "metadata")
	w.pick(file[:], values[2], "bytes", "uri", "mimeType", "name")
	kind, text, data, metadata := string(jsonscan.Text(values[0])), values[1], values[3], values[4]
	is := func(want string) bool { return kind == want || kind == "" } // Python's servers do without the tag
	switch {
	case is("text") && text != nil:
		w.member("text", text, keep)
	case is("file") && (file[0] == nil) != (file[1] == nil):
		w.member("raw", file[0], keep)
		w.member("url", file[1], keep)
		w.member("mediaType", file[2], keep)
		w.member("filename", file[3], keep)
	case is("data") && data != nil:
		if string(jsonscan.Get(metadata, wrappedFlag)) == "true" && wrapped(data) != nil {
			data, metadata = wrapped(data), unflagged(metadata)
		}
		w.member("data", data, keep)
	default:
		w.fail(errEmptyPart)
	}
	w.member("metadata", metadata, keep)
}

// wrapped returns the value of data that has nothing else.
func wrapped(data []byte) (only []byte) {
	for name, value := range jsonscan.Members(data) {
		if only != nil || string(name) != "value" {
			return nil
		}
		only = value
	}
	return only
}

// inWrapper is where wrapped data ends up.
var inWrapper = call.Place{"message", "parts", "data", "value"}

// CheckBound refuses a send whose translation would move a list to a bound place, where the policy has not seen it.
// Binding has refused any other data that is wrapped, but for null.
func (d *Dialect) CheckBound(bind call.Bindings, body []byte) *Error {
	isInWrapper := func(p call.Place) bool { return slices.Equal(p[:min(len(p), len(inWrapper))], inWrapper) }
	if d != Older || !slices.ContainsFunc(bind.Places(), isInWrapper) {
		return nil
	}
	for part := range jsonscan.Elements(jsonscan.Get(body, "message", "parts")) {
		if bytes.HasPrefix(jsonscan.Get(part, "data"), []byte("[")) {
			return &Error{Code: codeInvalidParams, Message: `for this agent, a part's data must be an object; send a list as {"value": [...]}`}
		}
	}
	return nil
}

// unflagged returns nil if the flag was all.
func unflagged(metadata []byte) []byte {
	if jsonscan.Get(metadata, wrappedFlag) == nil {
		return metadata
	}
	if metadata = jsonscan.Without(metadata, wrappedFlag); string(metadata) == "{}" {
		return nil
	}
	return metadata
}

func flagged(metadata []byte) []byte {
	others := jsonscan.Without(metadata, wrappedFlag)
	w := writer{out: others[:len(others)-1]}
	w.literal(wrappedFlag, "true}")
	return w.out
}
