package toolsearch

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/auth/access"
	"github.com/qifeng-gateway/qifeng/internal/content/catalogue"
	"github.com/qifeng-gateway/qifeng/internal/content/search"
	"github.com/qifeng-gateway/qifeng/internal/live/finder"
	"github.com/qifeng-gateway/qifeng/internal/ops/console"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
	"github.com/qifeng-gateway/qifeng/internal/state/revocation"
)

type report struct {
	Route   string `json:"route"`
	App     string `json:"app"`
	Subject string `json:"subject"`
	Counts  struct {
		Indexed  int `json:"indexed"`
		Audience int `json:"audience"`
		search.Counts
	} `json:"counts"`
	Parts    []search.Part `json:"parts"`
	Failures []string      `json:"failures,omitempty"`
	Tools    []search.Hit  `json:"tools"`
	// Hidden has the tools that would rank for a caller who saw all, and those that were asked about, unless they were returned.
	Hidden []absence `json:"hidden"`
}

type absence struct {
	Name string `json:"name"`
	Why  string `json:"why"`
}

func (s Search) report(ctx context.Context, f *finder.Finder, sight *finder.Sight) (*report, error) {
	if err := maySearch(ctx, sight); err != nil {
		return nil, err
	}
	request := search.Request{Query: s.Query, Limit: s.Limit, Explain: true}
	result, err := f.Search(ctx, sight, request)
	if err != nil {
		return nil, err
	}
	r := &report{Route: sight.Route.Path, App: sight.Caller.App, Subject: sight.Caller.Subject, Parts: result.Parts, Tools: append([]search.Hit{}, result.Hits...), Hidden: []absence{}}
	r.Counts.Indexed, _ = f.Activity()
	r.Counts.Audience = len(slices.DeleteFunc(sight.Catalogue.Narrow(sight.Caller), func(tool string) bool { return !sight.Catalogue.Admits(tool) }))
	r.Counts.Counts = result.Counts
	for _, failure := range result.Failures {
		r.Failures = append(r.Failures, fmt.Sprintf("%s: %v", failure.Endpoint, failure.Err))
	}

	unlimited, err := f.SearchAll(ctx, sight.Catalogue, request)
	if err != nil {
		return nil, err
	}
	suspects := slices.Clone(s.Tools)
	for _, hit := range unlimited.Hits {
		if !slices.Contains(suspects, hit.Name) {
			suspects = append(suspects, hit.Name)
		}
	}
	refusals, err := sight.Refusals(ctx, mcp.CallTool, suspects)
	for i, refusal := range refusals {
		if name := suspects[i]; refusal != nil {
			r.Hidden = append(r.Hidden, absence{name, whyHidden(sight, name, refusal)})
		} else if i < len(s.Tools) && !slices.ContainsFunc(r.Tools, func(hit search.Hit) bool { return hit.Name == name }) {
			r.Hidden = append(r.Hidden, absence{name, "the caller may see it, and it does not rank; aliases or examples would help"})
		}
	}
	return r, err
}

// maySearch makes the checks that come before a search, which are those of a list.
func maySearch(ctx context.Context, s *finder.Sight) error {
	list := call.Operation{Name: mcp.ListTools}
	if target, revoked := s.Revoked.Match(revocation.Targets(s.Caller)); revoked {
		return fmt.Errorf("this caller may not search: %s is revoked", target)
	} else if s.Service != nil && !s.Service.Operations.Allow(s.Route.Path, list) {
		return fmt.Errorf(`this caller may not search: its operations lack "%s %s"`, s.Route.Path, list.Name)
	}
	asker := access.Asker{Caller: s.Caller, Route: s.Route.Path, Operation: list.Name, Class: s.Route.Class}
	denials, err := asker.Decide(ctx, s.Policy, access.NeedsOfMCP(&call.Call{Route: s.Route, Operation: list}, access.Named{}).Required)
	if err == nil && denials[0] != nil {
		return fmt.Errorf("this caller may not search: %w", denials[0])
	}
	return err
}

// whyHidden takes apart the refusal that a caller gets for several causes.
func whyHidden(s *finder.Sight, name string, refusal *call.Fault) string {
	if denial, byPolicy := errors.AsType[*access.Denial](refusal.Cause); byPolicy {
		return denial.Error()
	}
	entry := s.Catalogue.Classes.Entry(name)
	switch {
	case refusal == call.FaultBinding:
		return "it is classed L3"
	case refusal != catalogue.FaultUnknownTool:
		return refusal.Message
	case mcp.IsSearchTool(name):
		return "it has the name of one of the gateway's own tools"
	case entry == nil && s.Catalogue.Closed:
		return "the catalogue does not list it"
	case entry == nil:
	case entry.Disputed():
		return "it fits several patterns, and none is the narrowest"
	default:
		if attribute, lacks := entry.Audience.Lacked(s.Caller); lacks {
			return fmt.Sprintf("it is for the %s %s", attribute, strings.Join(entry.Audience[attribute], ", "))
		}
	}
	return "the upstream does not offer it, or is down"
}

func (r *report) print() error {
	fmt.Println(console.Printable(fmt.Sprintf("%s of %s, on %s", r.Subject, r.App, r.Route)))
	for _, part := range r.Parts {
		line := "read as: " + strings.Join(part.Words, " ")
		if len(part.Expansions) > 0 {
			line += "; the glossary adds " + strings.Join(part.Expansions, ", ")
		}
		fmt.Println(console.Printable(line))
	}
	for _, failure := range r.Failures {
		fmt.Println(console.Printable("did without " + failure))
	}
	fmt.Println()
	c, stages := r.Counts, console.NewTable("STAGE", "TOOLS")
	stages.Row("indexed", c.Indexed)
	stages.Row("in the caller's audience", c.Audience)
	stages.Row("allowed by grant and policy", c.Visible)
	stages.Row("matched by words", c.Matched)
	stages.Row("compared by embeddings", c.Embedded)
	stages.Row("retrieved", c.Retrieved)
	stages.Row("reranked", c.Reranked)
	stages.Row("returned", c.Returned)
	err := stages.Flush()
	if len(r.Tools) > 0 {
		fmt.Println()
		ranks := console.NewTable("RANK", "TOOL", "SCORE", "WHY")
		for i, hit := range r.Tools {
			ranks.Row(i+1, hit.Name, fmt.Sprintf("%.3f", hit.Score), strings.Join(hit.Why, "; "))
		}
		err = errors.Join(err, ranks.Flush())
	}
	if len(r.Hidden) > 0 {
		fmt.Println()
		hidden := console.NewTable("HIDDEN", "WHY")
		for _, tool := range r.Hidden {
			hidden.Row(tool.Name, tool.Why)
		}
		err = errors.Join(err, hidden.Flush())
	}
	return err
}
