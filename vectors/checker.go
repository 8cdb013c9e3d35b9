package vectors

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/qifeng-gateway/qifeng/vectors/internal/format"
)

// maxShown is how many failed mutations are printed, each with its whole input.
const maxShown = 10

type checker struct {
	ask    implementation
	out    io.Writer
	nonces map[string]bool // that the signer has used
}

func (c *checker) printf(text string, args ...any) { _, _ = fmt.Fprintf(c.out, text, args...) }

func (c *checker) run(ctx context.Context, vectors []format.Vector, m *mutator, mutations int) error {
	failed := 0
	for _, v := range vectors {
		got, err := c.ask(v.Question)
		if err = cmp.Or(ctx.Err(), err); err != nil {
			return fmt.Errorf("at %s: %w", v.Name, err)
		}
		if problem := c.judge(v, got); problem != "" {
			failed++
			c.printf("FAIL %s (%s): %s\n%s", v.Name, v.Kind, v.Purpose, problem+detail(got))
		}
	}
	c.printf("%d of %d vectors passed\n", len(vectors)-failed, len(vectors))

	disagreed := 0
	for n := range mutations {
		mutant := m.mutate(n)
		got, err := c.ask(mutant.Question)
		if err = cmp.Or(ctx.Err(), err); err != nil {
			return fmt.Errorf("at mutation %d: %w", n, err)
		}
		if problem := mutant.judge(got); problem != "" {
			if disagreed++; disagreed <= maxShown {
				c.printf("FAIL mutation %d of seed %d: %s\n%s  sent: %s\n", n, m.seed, mutant.story, problem+detail(got), encode(mutant.Question))
			}
		}
	}
	if mutations > 0 {
		c.printf("%d of %d mutations passed, with seed %d\n", mutations-disagreed, mutations, m.seed)
	}
	if failed += disagreed; failed > 0 {
		return fmt.Errorf("%d of %d checks failed", failed, len(vectors)+mutations)
	}
	return nil
}

// judge returns a line for each thing that is wrong with an answer.
func (c *checker) judge(v format.Vector, got format.Answer) string {
	want := v.Expect
	if slices.Contains(v.Also, got.Error) {
		want.Error = got.Error
	}
	if v.Kind == "sign" && want.Error == "" && got.Error == "" {
		if err := c.adoptRandomness(v.Input, &want, &got); err != nil {
			return fmt.Sprintf("  %v\n", err)
		}
	}
	return differences(want, got)
}

// differences compares member by member, and takes an empty one for an absent one.
func differences(want, got format.Answer) (lines string) {
	want.Base, want.Detail, got.Base, got.Detail = "", "", "", ""
	if slices.EqualFunc(want.Events, got.Events, sameEvent) {
		want.Events, got.Events = nil, nil
	}
	for field, w := range reflect.ValueOf(want).Fields() {
		g := reflect.ValueOf(got).FieldByIndex(field.Index)
		if wanted, found := encode(w.Interface()), encode(g.Interface()); wanted != found {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			lines += fmt.Sprintf("  %s: got %.400s, want %.400s\n", name, found, wanted)
		}
	}
	return lines
}

func sameEvent(a, b format.Event) bool {
	return a.Event == b.Event && a.ID == b.ID && a.Opaque == b.Opaque && string(a.Data) == string(b.Data)
}

func encode(value any) string {
	text, _ := json.Marshal(value, json.Deterministic(true)) // plain values that came from JSON
	return string(text)
}

func detail(got format.Answer) string {
	if got.Detail == "" {
		return ""
	}
	return fmt.Sprintf("  it says: %.400q\n", got.Detail)
}
