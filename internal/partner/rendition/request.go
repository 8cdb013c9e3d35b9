package rendition

import (
	"bytes"
	"net/http"
	"slices"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
	"github.com/qifeng-gateway/qifeng/internal/protocol/a2arpc"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
)

// A Request is an agent's, where the one that was signed for it has another shape.
type Request struct {
	// Route and Path are the two halves of where it was posted.
	Route string `json:"route"`
	Path  string `json:"path"`
	Body  []byte `json:"body"`
}

// Signed is a request as the bank got it.
type Signed struct {
	Method, Target string
	Body           []byte
}

// translate returns what the adapter would sign for an agent's request, or nil. For MCP that is only a body.
func (f Form) translate(from Request) *Signed {
	r := call.Request{Method: http.MethodPost, Path: from.Path, Header: map[string]string{"content-type": "application/json"}, Body: from.Body}
	switch f.Protocol {
	case MCP:
		if message, fault := mcp.ReadLegacy(r); message != nil && fault == nil && message.Initialises() {
			_, body := message.Request(nil, "")
			return &Signed{Body: body}
		}
	case A2A:
		if c, refusal := a2arpc.ReadCall(from.Route, r); refusal == nil {
			return &Signed{c.Method, a2a.Signable(from.Route, c.Target), c.Body}
		}
	}
	return nil
}

func (s *Signed) equals(other Signed) bool {
	return s != nil && s.Method == other.Method && bytes.Equal(s.Body, other.Body) && strings.TrimSuffix(s.Target, "?") == strings.TrimSuffix(other.Target, "?")
}

// Leads reports whether the translation of an agent's request is the signed one.
func (f Form) Leads(from Request, to Signed) bool {
	translated := f.translate(from)
	if f.Protocol == MCP && translated != nil {
		return f.Read(to.Body).Covers(f.Read(translated.Body))
	}
	return translated.equals(to)
}

// maxTrials bounds the members that Unsigned tries. It names all further ones.
const maxTrials = 2000

// kinds are the tags of A2A 0.3 that a request's translation implies.
var kinds = []string{"message", "text", "file", "data"}

// Unsigned names the members of a request that its translation drops, so that the bank
// never saw them. It finds them by changing each in turn. from must lead to a signed request.
func (f Form) Unsigned(from Request) (paths []string) {
	rules, whole, signed, trials := rulesOf[f.Protocol], f.Read(from.Body), *f.translate(from), 0
	request := bytes.TrimSpace(from.Body)
	isDropped := func(name, value []byte) bool {
		at, other, changed := cap(from.Body)-cap(value), "null", from
		if string(value) == other && !rules.defines(name) {
			other = "0"
		}
		changed.Body = slices.Concat(from.Body[:at], []byte(other), from.Body[at+len(value):])
		return f.translate(changed).equals(signed) && !f.Read(changed.Body).Covers(whole)
	}
	var walk func(value []byte, path string)
	walk = func(value []byte, path string) {
		for element := range jsonscan.Elements(value) {
			walk(element, path)
		}
		for name, inner := range jsonscan.Members(value) {
			if trials++; trials > maxTrials {
				paths = append(paths, path+"… (too many to try)")
				return
			}
			isPart := rules.members[string(name)].part != "" && bytes.ContainsAny(inner[:1], "{[")
			switch inEnvelope := len(value) == len(request); {
			case inEnvelope && string(name) == "params":
				walk(inner, path)
			case inEnvelope && string(name) == "id": // which only pairs the answer with the request
			case string(name) == "kind" && slices.Contains(kinds, string(jsonscan.Text(inner))):
			case !isPart && isDropped(name, inner):
				paths = append(paths, path+string(name))
			case isPart || !bytes.Contains(signed.Body, inner): // what was passed on as it came has lost nothing
				walk(inner, path+string(name)+".")
			}
		}
	}
	walk(request, "")
	slices.Sort(paths)
	return slices.Compact(paths)
}
