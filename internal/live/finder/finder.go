// Package finder joins what decides on a route's tools to the index of them: it tells what a caller may see, and searches within that.
// docs/operators/search.md is the guide.
package finder

import (
	"context"
	"reflect"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/qifeng-gateway/qifeng/internal/content/catalogue"
	"github.com/qifeng-gateway/qifeng/internal/content/search"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
)

// A Finder keeps one route's index in step with its catalogue. It outlasts a reload.
type Finder struct {
	index   *search.Index
	feed    *catalogue.Feed
	classes atomic.Pointer[catalogue.Classes]
	updates atomic.Uint64
}

// New returns a Finder that has no tools until it follows a Keeper.
func New() *Finder {
	f := &Finder{index: search.New(search.Options{})}
	f.feed = catalogue.NewFeed(f.update)
	return f
}

// Follow takes up a Keeper that is yet to run, in place of any earlier. Only the tools whose definitions or hints differ are indexed again.
func (f *Finder) Follow(keeper *catalogue.Keeper, options search.Options) {
	f.index.Configure(options)
	keeper.Subscribe(f.feed)
	now := keeper.Classes
	if before := f.classes.Swap(now); before != nil && before != now {
		f.feed.Retell(func(tool string) bool { return !reflect.DeepEqual(before.HintsOf(tool), now.HintsOf(tool)) })
	}
}

func (f *Finder) update(updates []catalogue.Update) {
	classes := f.classes.Load()
	var workers sync.WaitGroup
	for share := range slices.Chunk(updates, 1+len(updates)/runtime.GOMAXPROCS(0)) {
		workers.Go(func() {
			for _, u := range share {
				if u.Definition == nil {
					f.index.Remove(u.Name)
					continue
				}
				hints := classes.HintsOf(u.Name)
				f.index.Put(search.Tool{Name: u.Name, Definition: u.Definition, Again: u.Again, Domain: hints.Domain, Aliases: hints.Aliases, Examples: hints.Examples})
			}
		})
	}
	workers.Wait()
	f.updates.Add(uint64(len(updates)))
}

// Activity returns how many tools are indexed, and how often one has been added, replaced or removed.
func (f *Finder) Activity() (tools int, updates uint64) { return f.index.Len(), f.updates.Load() }

// Close ends the work in the background. Searches still get answers.
func (f *Finder) Close() { f.index.Close() }

// Search ranks the tools that a caller may see. The policy is asked about them all first, since one that it hides must change no rank.
func (f *Finder) Search(ctx context.Context, s *Sight, request search.Request) (*search.Result, error) {
	var err error
	if request.Visible, err = s.Usable(ctx, func(*catalogue.Entry) bool { return true }); err != nil {
		return nil, PolicyError{err}
	}
	return f.index.Search(ctx, request)
}

// SearchAll ranks every tool, whoever may see it. It is for operators.
func (f *Finder) SearchAll(ctx context.Context, view *catalogue.View, request search.Request) (*search.Result, error) {
	request.Visible = slices.Collect(view.Known())
	return f.index.Search(ctx, request)
}

// A PolicyError says that the policy could not be asked.
type PolicyError struct{ error }

func (e PolicyError) Unwrap() error { return e.error }

// AlwaysListed returns the tools that a list gives a caller besides the gateway's own.
func AlwaysListed(ctx context.Context, s *Sight) ([]string, error) {
	return s.Usable(ctx, func(e *catalogue.Entry) bool { return e.AlwaysListed })
}

// Conceal returns why a caller may not know of a tool, disguised as the refusal of one that does not exist. It returns nil for a tool that it may.
func Conceal(ctx context.Context, s *Sight, tool string) (*call.Fault, error) {
	refusals, err := s.Refusals(ctx, mcp.CallTool, []string{tool})
	if err != nil || refusals[0] == nil {
		return nil, err
	}
	concealed := *refusals[0]
	concealed.Disguise = catalogue.FaultUnknownTool
	return &concealed, nil
}
