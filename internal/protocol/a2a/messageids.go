package a2a

import (
	"bytes"
	"iter"
	"slices"

	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
)

// The IDs in a message that a caller may choose.
const (
	MessageID = "messageId"
	ContextID = "contextId"
)

// WithSuffix returns a send's body with a suffix after one of those IDs, which it must have, and every other byte as it was.
func WithSuffix(body []byte, name, suffix string) []byte {
	id := jsonscan.Get(body, "message", name)
	at := cap(body) - cap(id) + len(id) - len(`"`)
	return slices.Concat(body[:at], []byte(suffix), body[at:])
}

// WithoutSuffix takes it off each messageId and contextId in an answer or an event, at any depth. Other values
// keep it, since an upstream may make a task's ID from a message's. It returns data itself if there is none.
func WithoutSuffix(data, suffix []byte) []byte {
	var out []byte
	copied := 0
	for from := 0; ; {
		found := bytes.Index(data[from:], suffix)
		if found < 0 {
			break
		}
		at := from + found
		if from = at + len(suffix); bytes.HasPrefix(data[from:], []byte(`"`)) && opensID(upToText(data[:at])) {
			out, copied = append(out, data[copied:at]...), from
		}
	}
	if copied == 0 {
		return data
	}
	return append(out, data[copied:]...)
}

// upToText cuts JSON that ends within a string back to where that string's text begins.
func upToText(text []byte) []byte {
	quote := bytes.LastIndexByte(text, '"')
	for quote > 0 && text[quote-1] == '\\' {
		quote = bytes.LastIndexByte(text[:quote], '"')
	}
	return text[:quote+1]
}

// opensID reports whether JSON ends where the text of such an ID begins.
func opensID(text []byte) bool {
	for _, punctuation := range []string{`"`, `:`} {
		var found bool
		if text, found = bytes.CutSuffix(text, []byte(punctuation)); !found {
			return false
		}
		text = bytes.TrimRight(text, " \t\r\n")
	}
	return slices.ContainsFunc([]string{`"messageId"`, `"message_id"`, `"contextId"`, `"context_id"`}, func(name string) bool {
		return bytes.HasSuffix(text, []byte(name))
	})
}

// SentMessageIDs yields those of the client's messages in an event that is a whole task.
func SentMessageIDs(event []byte) iter.Seq[string] {
	return func(yield func(string) bool) {
		for message := range jsonscan.Elements(jsonscan.Get(event, "task", "history")) {
			id, role := jsonscan.Text(jsonscan.Get(message, "messageId")), jsonscan.Text(jsonscan.Get(message, "role"))
			if len(id) > 0 && string(role) != "ROLE_AGENT" && !yield(string(id)) {
				return
			}
		}
	}
}
