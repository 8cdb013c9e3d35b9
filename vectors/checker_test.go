package vectors

import (
	"encoding/base64"
	"slices"
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/vectors/internal/format"
)

// flawed is this build with its answers changed.
func flawed(flaw func(*format.Answer)) implementation {
	return func(q format.Question) (format.Answer, error) {
		got, err := askThisBuild(q)
		flaw(&got)
		return got, err
	}
}

func group(prefix, kind string) []format.Vector {
	return slices.DeleteFunc(slices.Clone(frozen()), func(v format.Vector) bool { return !strings.HasPrefix(v.Name, prefix) || v.Kind != kind })
}

func releaseOneMore(a *format.Answer) {
	a.Events = append(a.Events, format.Event{Data: []byte("forged")})
}
func releaseOneLess(a *format.Answer) { a.Events = a.Events[:max(len(a.Events)-1, 0)] }

func TestAFlawedImplementationFails(t *testing.T) {
	streams, signings := group("stream-release/", "stream"), group("request-base/", "sign")[:2]
	setHeader := func(name, value string) func(*format.Answer) {
		return func(a *format.Answer) { a.Headers[name] = value }
	}
	var first *format.Answer
	for _, c := range []struct {
		vectors []format.Vector
		flaw    func(*format.Answer)
		says    string
	}{
		{streams, releaseOneMore, "events: got"},
		{streams, releaseOneLess, "events: got"},
		{streams, func(a *format.Answer) { a.Error = "" }, `error: got ""`},
		{streams, func(a *format.Answer) { a.Error = "plaintext" }, `error: got "plaintext"`},
		{streams, func(a *format.Answer) { a.End = "complete" }, `end: got "complete"`},
		{group("task-order/", "stream"), func(a *format.Answer) { a.Cursor = "" }, "cursor: got"},
		{group("response-body/", "response"), func(a *format.Answer) { a.Body = []byte("x") }, "body: got"},
		{signings, setHeader("bank-timestamp", "1700000000"), "is not the time"},
		{signings, setHeader("bank-nonce", strings.Repeat("A", 32)), "lower-case hex"},
		{signings, setHeader("bank-signature", "MEUC"), "not base64 of 64 bytes"},
		{signings, setHeader("bank-signature", base64.StdEncoding.EncodeToString(make([]byte, 64))), "does not verify"},
		{signings, setHeader("bank-app-id", "other"), "headers: got"},
		{signings, func(a *format.Answer) { a.RequestDigest = "00" }, "request_digest: got"},
		{signings, func(a *format.Answer) {
			if first == nil {
				first = new(*a)
			}
			a.Headers["bank-nonce"] = first.Headers["bank-nonce"]
		}, "used before"},
	} {
		if out, err := check(t, flawed(c.flaw), c.vectors, 0); err == nil || !strings.Contains(out, c.says) {
			t.Errorf("want a failure that says %q, got %v\n%s", c.says, err, out)
		}
	}
}

func TestMutationsCatchAFlawedVerifier(t *testing.T) {
	for says, flaw := range map[string]func(*format.Answer){
		"did not seal":  releaseOneMore,
		"events: got":   releaseOneLess,
		`error: got ""`: func(a *format.Answer) { a.Error = "" },
	} {
		if out, err := check(t, flawed(flaw), nil, 40); err == nil || !strings.Contains(out, says) {
			t.Errorf("want a failure that says %q, got %v\n%s", says, err, out)
		}
	}
}

func TestMutationsAreSeededAndVaried(t *testing.T) {
	m, again, other := newMutator(frozen(), 1), newMutator(frozen(), 1), newMutator(frozen(), 2)
	const count = 100
	same, outcomes := 0, map[[2]bool]bool{}
	for n := range count {
		q := m.mutate(n).Question
		if encode(q) != encode(again.mutate(n).Question) {
			t.Fatalf("mutation %d is not repeatable", n)
		} else if encode(q) == encode(other.mutate(n).Question) {
			same++
		}
		got := must(askThisBuild(q))
		outcomes[[2]bool{got.Error != "", len(got.Events) > 0}] = true
	}
	if same > count/10 {
		t.Errorf("two seeds share %d mutations", same)
	}
	if !outcomes[[2]bool{true, true}] || !outcomes[[2]bool{true, false}] || !outcomes[[2]bool{false, true}] {
		t.Errorf("want failures before and after a release, and harmless changes; got %v", outcomes)
	}
}
