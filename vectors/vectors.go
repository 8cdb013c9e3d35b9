// Package vectors checks an implementation of the profile against the frozen
// vectors in data. docs/reviewers/vectors.md is the specification.
package vectors

//go:generate go run ./internal/generate

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"regexp"
	"slices"

	"github.com/qifeng-gateway/qifeng/vectors/internal/format"
)

//go:embed data/*.json
var data embed.FS

// Options say what to check. The zero value checks this build against every vector.
type Options struct {
	// Command is a shell command to check in place of this build.
	Command string
	// Sides and Only, if set, choose among the vectors.
	Sides []string
	Only  *regexp.Regexp
	// Mutations is the number of damaged streams to try besides, drawn from Seed.
	Mutations int
	Seed      uint64
}

// An implementation answers questions. Its error means that it can answer no more.
type implementation func(format.Question) (format.Answer, error)

// Check reports each failure and the totals to out, and returns nil only if there was no failure.
func Check(ctx context.Context, o Options, out io.Writer) error {
	all, err := load()
	if err != nil {
		return err
	}
	chosen := slices.DeleteFunc(slices.Clone(all), func(v format.Vector) bool {
		return len(o.Sides) > 0 && !slices.Contains(o.Sides, kinds[v.Kind].side) || o.Only != nil && !o.Only.MatchString(v.Name)
	})
	if len(chosen) == 0 {
		return errors.New("no vector has such a name and side")
	}
	c := &checker{ask: askThisBuild, out: out, nonces: map[string]bool{}}
	if o.Command == "" {
		return c.run(ctx, chosen, newMutator(all, o.Seed), o.Mutations)
	}
	p, err := startProgram(ctx, o.Command)
	if err != nil {
		return err
	}
	c.ask = p.ask
	return errors.Join(c.run(ctx, chosen, newMutator(all, o.Seed), o.Mutations), p.stop())
}

func load() (all []format.Vector, err error) {
	paths, _ := fs.Glob(data, "data/*.json")
	for _, path := range paths {
		file, _ := data.ReadFile(path) // it was just listed
		vectors, err := format.Decode(file)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		all = append(all, vectors...)
	}
	return all, nil
}
