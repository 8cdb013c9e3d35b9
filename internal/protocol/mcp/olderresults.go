package mcp

import (
	"bytes"
	"slices"

	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
)

// Translate returns the server's response as the client can read it.
func (l *Legacy) Translate(response Inbound) []byte {
	switch {
	case response.result == nil:
		return response.Data
	case l.Initialises():
		return respond(l.id, greetingOf(response.result, l.Session.Revision))
	}
	structured := jsonscan.Get(response.result, "structuredContent")
	return splice(response.Data, response.result, jsonscan.Rewrite(response.result, func(name, value []byte) []byte {
		switch string(name) {
		case "structuredContent": // had to be an object
			if value[0] != '{' {
				return nil
			}
		case "tools":
			return rewriteEach(value, withObjectOutputOnly)
		case "content":
			if lost := structured != nil && (structured[0] != '{' || l.Session.Revision < revisionOfLinks); lost && isEmptyList(value) {
				return slices.Concat([]byte("["), asText(structured), []byte("]"))
			}
			return l.readable(value)
		case "messages":
			return rewriteEach(value, func(m []byte) []byte { return with(m, "content", l.readableBlock(jsonscan.Get(m, "content"))) })
		}
		if isNewer(name) {
			return nil
		}
		return value
	}))
}

func isEmptyList(value []byte) bool { return value[0] == '[' && len(bytes.TrimSpace(value[1:])) == 1 }

// withObjectOutputOnly drops an output schema for which an older client would reject the whole list.
func withObjectOutputOnly(tool []byte) []byte {
	if jsonscan.Get(tool, "outputSchema") != nil && jsonscan.TextAt(tool, "outputSchema", "type") != "object" {
		return jsonscan.Without(tool, "outputSchema")
	}
	return tool
}

func (l *Legacy) readable(blocks []byte) []byte {
	if l.Session.Revision >= revisionOfLinks {
		return blocks
	}
	return rewriteEach(blocks, l.readableBlock)
}

// readableBlock puts content of a newer kind, for which the client would reject the whole result, into one that it knows.
func (l *Legacy) readableBlock(block []byte) []byte {
	switch kind := jsonscan.TextAt(block, "type"); {
	case kind == "resource_link" && l.Session.Revision < revisionOfLinks:
		return asText(block)
	case kind == "audio" && l.Session.Revision < revisionOfAudio:
		resource := with(with([]byte(`{"uri":"audio:content"}`), "mimeType", jsonscan.Get(block, "mimeType")), "blob", jsonscan.Get(block, "data"))
		return with([]byte(`{"type":"resource"}`), "resource", resource)
	}
	return block
}

func asText(value []byte) []byte {
	return with([]byte(`{"type":"text"}`), "text", jsonscan.Quote(string(value)))
}

// ForOlderClient returns each message that a client of an older revision can be given for one of the
// server's, which came for a request of this method. A question has the given raw id in place of its own.
func ForOlderClient(revision, method string, data, questionID []byte) [][]byte {
	m := ReadInbound(data)
	l := &Legacy{Session: OlderSession{Revision: revision, Abilities: Elicitation | Sampling | Roots}, message: message{id: m.ID, method: method}}
	switch {
	case m.Method != "" && method == Listen:
		return [][]byte{m.ForSubscription(nil)}
	case m.Method != "" || m.ID == nil:
		return [][]byte{data}
	case method == Discover:
		l.method = initialize
	}
	questions, asks, _ := l.Questions(m)
	if !asks {
		return [][]byte{l.Translate(m)}
	}
	var given [][]byte
	for _, q := range questions {
		given = append(given, Readdress(q.Request, questionID))
	}
	return given
}
