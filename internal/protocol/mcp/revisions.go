package mcp

import (
	"slices"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
)

// Revision is the one that the signed wire carries.
const Revision = "2026-07-28"

// The revisions that begin with initialize. They sort by age.
const (
	revisionOfTasks = "2025-11-25"
	revisionOfLinks = "2025-06-18" // and of structured content
	revisionOfAudio = "2025-03-26"
	firstRevision   = "2024-11-05"
)

// olderRevisions are translated at both edges, the newest first.
var olderRevisions = []string{revisionOfTasks, revisionOfLinks, revisionOfAudio, firstRevision}

// IsOlderRevision reports whether a revision is one of those.
func IsOlderRevision(revision string) bool { return slices.Contains(olderRevisions, revision) }

// Served says in words which revisions can be reached.
var Served = "MCP " + Revision + ", " + strings.Join(olderRevisions, ", ") + " over Streamable HTTP"

// SessionHeader names a session of an older revision.
const SessionHeader = "mcp-session-id"

// The methods that only older revisions have.
const (
	initialize  = "initialize"
	Ping        = "ping"
	SetLevel    = "logging/setLevel"
	Subscribe   = "resources/subscribe"
	Unsubscribe = "resources/unsubscribe"
)

// Abilities are the client capabilities that can be carried between revisions: the
// kinds of question that an older server sends as a request, and a newer one as a round of input.
type Abilities uint8

// The abilities, in the order of questions. Elicitation is by forms alone.
const (
	Elicitation Abilities = 1 << iota
	Sampling
	Roots
)

var questions = [...]struct{ capability, method string }{
	{"elicitation", "elicitation/create"}, {"sampling", "sampling/createMessage"}, {"roots", "roots/list"},
}

func abilitiesIn(capabilities []byte) (a Abilities) {
	for i, q := range questions {
		if value := jsonscan.Get(capabilities, q.capability); value != nil && value[0] == '{' {
			a |= 1 << i
		}
	}
	if modes := jsonscan.Get(capabilities, "elicitation"); jsonscan.Get(modes, "url") != nil && jsonscan.Get(modes, "form") == nil {
		a &^= Elicitation
	}
	return a
}

// capabilities declares each as an empty object, which every revision reads alike.
func (a Abilities) capabilities() call.Object {
	declared := call.Object{}
	for i, q := range questions {
		if a&(1<<i) != 0 {
			declared[q.capability] = call.Object{}
		}
	}
	return declared
}

// Answer reports whether a client with these abilities can be put a question.
func (a Abilities) Answer(method string) bool {
	for i, q := range questions {
		if q.method == method {
			return a&(1<<i) != 0
		}
	}
	return false
}

// logLevels go from the most verbose to the least.
var logLevels = []string{"debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"}
