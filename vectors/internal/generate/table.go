package main

import (
	"fmt"
	"slices"
	"strings"
)

// tablesStart is where the generated end of docs/reviewers/vectors.md begins.
const tablesStart = "| Vectors | Good | Bad | The profile says |\n"

// beyondVectors quotes what the profile says that no input and answer can show.
var beyondVectors = []struct {
	why   string
	rules []string
}{
	{"Notation and explanation", []string{
		"joins bytes", "Quoted strings are ASCII", "This section applies to A2A tasks only", "`complete` speaks for this one stream",
		"A partner can hand K to an arbiter", "A partner that may not keep query results", "A gateway publishes the bank's signing keys", "Following is optional",
		"But a partner cannot tell the bank from the thief", "can hold a withdrawal back", "Rule 7 is the way back", "This section concerns only the",
	}},
	{"What a caller or an intermediary does next", []string{
		"Intermediaries must keep the authority", "A retry takes a new nonce", "A task's formal result", "Evidence also keeps the request's base",
	}},
	{"What a running gateway authorises and forwards", []string{
		"Having none never means anonymous access", "The exceptions are `traceparent`", "K is drawn only after authorisation",
		"Another caller's task and an unknown one",
	}},
	{"How a running gateway makes its answers", []string{
		"These refusals are **never sealed**", "Every later answer is sealed", "The gateway gathers the chain hashes",
		"A value that a record cannot hold is dropped", "If the head is still too long", "A larger upstream body",
		"An upstream's 200 of type", "Writers put exactly one space", "The gateway writes `{}` only",
		"`complete` needs the protocol's own ending", "Any other ending by the upstream", "If the signer fails", "is sealed once its task has completed",
	}},
	{"How a running gateway and its client resume other streams", []string{
		"may list and sign the header `Qifeng-Position`", "A position has the form of a cursor", "The frames of such a stream are like any others",
		"Records the answer, if it is a stream", "Sends what follows it", "Cancels the upstream's request", "The head of a recorded stream has the position",
		"Each event frame adds 1", "requires the head to have the position", "A malformed position", "belongs to another caller or request",
	}},
	{"What a running gateway publishes", []string{
		"`GET /.well-known/bank-keys` needs no token", "A gateway signs one only from an earlier key", "It expires after 90 days", "None that leads to a withdrawn key",
		"`GET /.well-known/bank-check`", "`encryption_keys` lists",
	}},
	{"What a partner does when its pins change", []string{"What a set said stands on the pinned key", "It lapses if that key is unpinned"}},
	{"What the ledger keeps over time", []string{
		"A nonce is kept until", "The store is durable", "If it may have lost nonces", "A task has one writer at a time",
		"names one point in the task's history", "Its payload is the whole task", "An event is sent only after it is committed",
		"Every append and read confirms", "as after a rollback", "A cursor that the ledger does not hold",
	}},
}

func (s *set) tables() string {
	text, allGood, allBad := tablesStart+"|---|---|---|---|\n", 0, 0
	for _, g := range s.groups {
		good := len(slices.DeleteFunc(slices.Clone(g.vectors), func(v vector) bool { return v.Expect.Error != "" }))
		bad := len(g.vectors) - good
		text += fmt.Sprintf("| `%s/` | %d | %d | %s |\n", g.name, good, bad, quoted(g.rules))
		allGood, allBad = allGood+good, allBad+bad
	}
	text += fmt.Sprintf("| All %d | %d | %d | |\n\n| No vector, because it is | The profile says |\n|---|---|\n", allGood+allBad, allGood, allBad)
	for _, b := range beyondVectors {
		text += fmt.Sprintf("| %s | %s |\n", b.why, quoted(b.rules))
	}
	return text
}

func quoted(rules []string) string {
	if len(rules) == 0 {
		return "Outside the profile"
	}
	return "“" + strings.ReplaceAll(strings.Join(rules, "” · “"), "|", `\|`) + "”"
}
