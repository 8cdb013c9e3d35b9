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

// Leads reports whether the translation of an agent's request is the signed one.
func (f Form) Leads(from Request, to Signed) bool {
	r := call.Request{Method: http.MethodPost, Path: from.Path, Header: map[string]string{"content-type": "application/json"}, Body: from.Body}
	if f.Protocol == MCP {
		message, fault := mcp.ReadLegacy(r)
		if message == nil || fault != nil || !message.Initialises() {
			return false
		}
		_, body := message.Request(nil, "")
		return f.Read(to.Body).Covers(f.Read(body))
	}
	c, refusal := a2arpc.ReadCall(from.Route, r)
	return f.Protocol == A2A && refusal == nil && c.Method == to.Method && bytes.Equal(c.Body, to.Body) &&
		strings.TrimSuffix(a2a.Signable(from.Route, c.Target), "?") == strings.TrimSuffix(to.Target, "?")
}

// maxTrials bounds the members that Unsigned tries. It names all further ones.
const maxTrials = 2000

// Unsigned names the members of a request that its translation drops, so that the bank
// never saw them. It finds them by taking each away in turn. from must lead to to.
func (f Form) Unsigned(from Request, to Signed) (paths []string) {
	rules, whole, trials := rulesOf[f.Protocol], f.Read(from.Body), 0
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
			at, without := cap(from.Body)-cap(inner), from
			without.Body = slices.Concat(from.Body[:at], []byte("null"), from.Body[at+len(inner):])
			switch name := string(name); {
			case rules.members[name].part != "" && bytes.ContainsAny(inner[:1], "{["):
				walk(inner, path+name+".")
			case name == "kind": // which the translation implies
			case f.Leads(without, to) && !bytes.Equal(f.Read(without.Body).Content, whole.Content):
				paths = append(paths, path+name)
			}
		}
	}
	walk(jsonscan.Get(from.Body, "params"), "")
	slices.Sort(paths)
	return slices.Compact(paths)
}
