package catalogue

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/qifeng-gateway/qifeng/internal/call"
	"github.com/qifeng-gateway/qifeng/internal/upstream"
)

// The ways in which a tool can stand.
const (
	Same     = "same"
	Changed  = "changed"
	Unpinned = "unpinned"
	Missing  = "missing"  // listed or pinned, and not offered
	Unlisted = "unlisted" // offered, and not classed
	Barred   = "barred"   // classed L3
	Invalid  = "invalid"  // it cannot be pinned as it is offered
)

// A Finding compares one tool's definition with its pin.
type Finding struct {
	Route   string `json:"route"`
	Tool    string `json:"tool"`
	State   string `json:"state"`
	Pinned  string `json:"pinned,omitempty"`
	Offered string `json:"offered,omitempty"`
	// Members are those of the definition that changed.
	Members []string `json:"members,omitempty"`
	Problem string   `json:"problem,omitempty"`

	// Pin would approve the tool as it is offered. It is nil unless that can be done.
	Pin *Pin `json:"-"`
}

// Review compares all that is listed, pinned or offered, in the order of the names.
func Review(ctx context.Context, client *upstream.Client, classes *Classes, pins Pins) ([]Finding, error) {
	offers := map[string][][]byte{}
	for _, name := range slices.Concat(slices.Collect(maps.Keys(classes.byTool)), slices.Collect(maps.Keys(pins))) {
		offers[name] = nil
	}
	if err := EachOffered(ctx, client, func(name string, definition []byte) { offers[name] = append(offers[name], definition) }); err != nil {
		return nil, err
	}
	var findings []Finding
	for _, name := range slices.Sorted(maps.Keys(offers)) {
		f := compare(classes.Entry(name), pins[name], offers[name])
		f.Route, f.Tool = client.Route.Path, name
		findings = append(findings, f)
	}
	return findings, nil
}

func compare(entry *Entry, pinned *Pin, definitions [][]byte) (f Finding) {
	if pinned != nil {
		f.Pinned = pinned.SM3
	}
	switch {
	case entry == nil:
		f.State = Unlisted
	case entry.Impact == call.Binding:
		f.State = Barred
	case definitions == nil:
		f.State = Missing
	}
	if f.State != "" {
		return f
	}
	offered, err := pinFor(entry, definitions)
	if err != nil {
		f.State, f.Problem = Invalid, err.Error()
		return f
	}
	if f.State, f.Offered, f.Pin = Same, offered.SM3, offered; pinned == nil {
		f.State = Unpinned
	} else if pinned.SM3 != offered.SM3 {
		if f.Members = pinned.Differences(offered); len(f.Members) > 0 {
			f.State = Changed
		} else { // only the order of a set differs, so pinning it again keeps its digest
			f.Offered, f.Pin = pinned.SM3, pinned.renewed()
		}
	}
	return f
}

func pinFor(entry *Entry, definitions [][]byte) (*Pin, error) {
	pin, err := NewPin(definitions[0])
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(definitions, func(other []byte) bool { return !pin.Matches(other) }) {
		return nil, errors.New("it is offered twice, with different definitions")
	}
	var s schemas // and not the pin's own, which would be kept
	if err := s.compile(pin.Definition); err != nil {
		return nil, err
	}
	// A misspelt binding would find nothing, and so check nothing.
	for _, place := range entry.Bind.Places() {
		if argument := place[len(ArgumentsAt)]; !s.input.Declares(argument) {
			return nil, fmt.Errorf("the catalogue binds the argument %q, which its inputSchema does not have", argument)
		}
	}
	return pin, nil
}
