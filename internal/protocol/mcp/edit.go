package mcp

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
)

// These edit raw JSON, so that what they do not touch keeps its bytes.

// splice returns a copy of a text in which a slice of it is replaced.
func splice(text, part, replacement []byte) []byte {
	at := cap(text) - cap(part)
	return slices.Concat(text[:at], replacement, text[at+len(part):])
}

// with returns a copy of an object in which a member has that raw value, or for nil, is left out.
func with(object []byte, name string, value []byte) []byte {
	out := jsonscan.Rewrite(object, func(other, old []byte) []byte {
		if string(other) == name {
			return nil
		}
		return old
	})
	if value == nil {
		return out
	}
	if out = out[:len(out)-1]; len(out) > 1 {
		out = append(out, ',')
	}
	return slices.Concat(out, jsonscan.Quote(name), []byte(":"), value, []byte("}"))
}

// rewriteEach returns a copy of a list with each element changed. Any other value stays.
func rewriteEach(list []byte, change func([]byte) []byte) []byte {
	if list[0] != '[' {
		return list
	}
	var changed [][]byte
	for element := range jsonscan.Elements(list) {
		changed = append(changed, change(element))
	}
	return slices.Concat([]byte("["), bytes.Join(changed, []byte(",")), []byte("]"))
}

// request returns one with a raw id and params. Without an id it is a notification.
func request(id []byte, method string, params []byte) []byte {
	out := append(make([]byte, 0, len(params)+128), `{"jsonrpc":"2.0",`...)
	if id != nil {
		out = append(append(append(out, `"id":`...), id...), ',')
	}
	if out = append(append(out, `"method":`...), jsonscan.Quote(method)...); params != nil {
		out = append(append(out, `,"params":`...), params...)
	}
	return append(out, '}')
}

// Respond returns the response with a raw id and result.
func Respond(id, result []byte) []byte {
	return slices.Concat([]byte(`{"jsonrpc":"2.0","id":`), id, []byte(`,"result":`), result, []byte("}"))
}

func respond(id []byte, result call.Object) []byte {
	return call.Object{"jsonrpc": "2.0", "id": json.RawMessage(id), "result": result}.JSON()
}

// Refuse returns the response that is a fault.
func Refuse(id []byte, fault *call.Fault) []byte {
	return Protocol{}.ErrorBody(call.Operation{RPCID: id}, fault)
}
