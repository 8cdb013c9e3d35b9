package vectors

import (
	"bytes"
	"math/rand/v2"
	"slices"

	"github.com/qifeng-gateway/qifeng/vectors/internal/format"
)

// A mutator damages valid streams. A mutation depends only on the seed and its number.
type mutator struct {
	seed    uint64
	streams []format.Vector
}

func newMutator(all []format.Vector, seed uint64) *mutator {
	return &mutator{seed, slices.DeleteFunc(slices.Clone(all), func(v format.Vector) bool {
		return v.Kind != "stream" || v.Expect.Error != "" || len(v.Input.Body) > 16<<10
	})}
}

type mutant struct {
	format.Question
	story   string
	sources [2]format.Answer // of the stream, and of the one that lent it parts
}

func (m *mutator) mutate(n int) mutant {
	r := rand.New(rand.NewPCG(m.seed, uint64(n)))
	source, donor := pick(r, m.streams), pick(r, m.streams)
	result := mutant{source.Question, source.Name, [2]format.Answer{source.Expect, donor.Expect}}
	for range pick(r, []int{1, 1, 1, 2, 3}) {
		unit, change := pick(r, units), pick(r, changes)
		parts := bytes.SplitAfter(result.Input.Body, []byte(unit.end))
		if len(parts) == 0 {
			break
		}
		// The later of two places, or most mutants would fail at the head and release nothing.
		at := max(r.IntN(len(parts)), r.IntN(len(parts)))
		result.Input.Body = bytes.Join(change.apply(r, parts, at, bytes.SplitAfter(donor.Input.Body, []byte(unit.end))), nil)
		result.story += ", " + change.name + " a " + unit.name
	}
	result.Input.Chunk = pick(r, []int{0, 0, 1, 2, 3, 7, 64, 1000})
	return result
}

func pick[T any](r *rand.Rand, from []T) T { return from[r.IntN(len(from))] }

var units = []struct{ name, end string }{{"character", ""}, {"line", "\n"}, {"frame", "\n\n"}}

// insertions mean something to a parser of SSE, UTF-8 or JSON.
var insertions = []string{
	"\n", "\r", "\r\n", " ", ":", "\x00", "\xff", "\xe4\xb8", "\ufeff", "\u2028", "0", "=", `"`, `\`, "{}",
	": comment\n", "id: 7\n", "retry: 1\n", "data\n", "data: {}\n", "event: bank.signed-event\n", "event: bank.redacted-event\n", "event:\n",
}

var changes = []struct {
	name  string
	apply func(r *rand.Rand, parts [][]byte, at int, donor [][]byte) [][]byte
}{
	{"drop", func(_ *rand.Rand, p [][]byte, at int, _ [][]byte) [][]byte { return slices.Delete(p, at, at+1) }},
	{"cut at", func(_ *rand.Rand, p [][]byte, at int, _ [][]byte) [][]byte { return p[:at] }},
	{"repeat", func(_ *rand.Rand, p [][]byte, at int, _ [][]byte) [][]byte { return slices.Insert(p, at, p[at]) }},
	{"borrow", func(r *rand.Rand, p [][]byte, at int, d [][]byte) [][]byte { return slices.Insert(p, at, pick(r, d)) }},
	{"splice at", func(_ *rand.Rand, p [][]byte, at int, d [][]byte) [][]byte {
		return append(p[:at], d[min(at, len(d)):]...)
	}},
	{"insert before", func(r *rand.Rand, p [][]byte, at int, _ [][]byte) [][]byte {
		return slices.Insert(p, at, []byte(pick(r, insertions)))
	}},
	{"swap", func(_ *rand.Rand, p [][]byte, at int, _ [][]byte) [][]byte {
		slices.Reverse(p[max(at-1, 0) : at+1])
		return p
	}},
	{"flip a bit of", func(r *rand.Rand, p [][]byte, at int, _ [][]byte) [][]byte {
		if p[at] = bytes.Clone(p[at]); len(p[at]) > 0 {
			p[at][r.IntN(len(p[at]))] ^= 1 << r.IntN(8)
		}
		return p
	}},
	{"strip the seal of", func(_ *rand.Rand, p [][]byte, at int, _ [][]byte) [][]byte {
		before, seal, found := bytes.Cut(p[at], []byte(`{"chain_hash"`))
		if _, after, _ := bytes.Cut(seal, []byte("}")); found {
			p[at] = slices.Concat(before, []byte("{}"), after)
		}
		return p
	}},
}

// judge holds an answer against what was sealed, which needs no second opinion, and then against this build's.
func (m mutant) judge(got format.Answer) string {
	if !slices.ContainsFunc(m.sources[:], func(sealed format.Answer) bool {
		released := sealed.Events
		if got.End == "" {
			released = released[:min(len(got.Events), len(released))]
		}
		return slices.EqualFunc(released, got.Events, sameEvent) && (got.End == "" || got.End == sealed.End)
	}) {
		return "  it released events, or an end, that the bank did not seal\n"
	}
	want, _ := askThisBuild(m.Question)
	if want.Error != "" && got.Error != "" {
		want.Error = got.Error
	}
	return differences(want, got)
}
