package vectors

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/qifeng-gateway/qifeng/vectors/internal/format"
)

var frozen = sync.OnceValue(func() []format.Vector { return must(load()) })

// check runs an implementation in this process, and returns what was printed.
func check(t *testing.T, ask implementation, vectors []format.Vector, mutations int) (string, error) {
	var out strings.Builder
	c := &checker{ask: ask, out: &out, nonces: map[string]bool{}}
	err := c.run(t.Context(), vectors, newMutator(frozen(), 1), mutations)
	return out.String(), err
}

func TestThisBuildPasses(t *testing.T) {
	out, err := check(t, askThisBuild, frozen(), 300)
	if n := len(frozen()); err != nil || out != fmt.Sprintf("%d of %d vectors passed\n300 of 300 mutations passed, with seed 1\n", n, n) {
		t.Fatalf("%v\n%s", err, out)
	}
}

func TestTheSetIsLargeAndMostlyFailures(t *testing.T) {
	bad := 0
	for _, v := range frozen() {
		if v.Expect.Error != "" {
			bad++
		}
	}
	if total := len(frozen()); total < 200 || 3*bad < 2*total {
		t.Errorf("%d vectors, of which %d fail", total, bad)
	}
}

func TestEachVectorStandsAlone(t *testing.T) {
	names, questions := map[string]bool{}, map[[32]byte]string{}
	for _, v := range frozen() {
		if names[v.Name] {
			t.Errorf("two vectors are named %s", v.Name)
		}
		names[v.Name] = true
		if v.Expect.Error == "" && len(v.Steps) == 0 {
			t.Errorf("%s shows no steps", v.Name)
		}
		if len(v.Input.Body) > 1<<20 {
			continue
		}
		if differences(v.Expect, format.Answer{}) == "" {
			t.Errorf("an empty answer passes %s", v.Name)
		}
		question := sha256.Sum256([]byte(encode(v.Question)))
		if twin := questions[question]; twin != "" {
			t.Errorf("%s asks the same as %s", v.Name, twin)
		}
		questions[question] = v.Name
	}
}

func TestEachKindAndClassIsDocumented(t *testing.T) {
	docs := slices.Concat(must(os.ReadFile("../docs/reviewers/vectors.md")), must(os.ReadFile("../docs/reference/profile.md")))
	words := map[string]bool{}
	for _, v := range frozen() {
		for _, word := range append([]string{v.Kind, v.Expect.Error}, v.Also...) {
			words[word] = true
		}
	}
	for word := range words {
		if word != "" && !bytes.Contains(docs, []byte("`"+word+"`")) {
			t.Errorf("%s is not documented", word)
		}
	}
}
