package catalogue

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
	"github.com/qifeng-gateway/qifeng/internal/transport/upstream"
)

// The ways in which a definition can stand.
const (
	Same     = "same"
	Changed  = "changed"
	Unpinned = "unpinned"
	Missing  = "missing"  // listed or pinned, and not offered
	Unlisted = "unlisted" // offered, and not classed
	Barred   = "barred"   // classed L3
	Invalid  = "invalid"  // it cannot be pinned as it is offered

	// Unreachable is the state of a gathered server that could not be compared. Its Finding has no Name.
	Unreachable = "unreachable"
)

// A Finding compares one definition with its pin.
type Finding struct {
	Route   string `json:"route"`
	Server  string `json:"server,omitempty"`
	Kind    Kind   `json:"-"`
	Name    string `json:"-"`
	State   string `json:"state"`
	Pinned  string `json:"pinned,omitempty"`
	Offered string `json:"offered,omitempty"`
	// Members are those of the definition that changed.
	Members []string `json:"members,omitempty"`
	Problem string   `json:"problem,omitempty"`

	// Pin would approve it as it is offered. It is nil unless that can be done.
	Pin *Pin `json:"-"`
}

// MarshalJSON gives the name under its kind, as in "prompt":"greet".
func (f Finding) MarshalJSON() ([]byte, error) {
	type rest Finding
	var name [kinds]*string
	if f.State != Unreachable {
		name[f.Kind] = &f.Name
	}
	return json.Marshal(struct {
		Route    string  `json:"route"`
		Tool     *string `json:"tool,omitempty"`
		Prompt   *string `json:"prompt,omitempty"`
		Template *string `json:"template,omitempty"`
		rest
	}{f.Route, name[Tools], name[Prompts], name[Templates], rest(f)})
}

// Review compares all that is listed, pinned or offered of one server, in the order of the kinds and names.
func Review(ctx context.Context, client *upstream.Client, settings Settings, set PinSet) (findings []Finding, _ error) {
	server, texts := client.Route.Server, new(packer)
	defer texts.flush()
	for kind := range kinds {
		offers, entryOf := map[string][][]byte{}, settings.Classes.Entry
		for name := range set[kind] {
			offers[name] = nil
		}
		served := kind == Tools || settings.servesOthers(client.Route) && (kind == Prompts || server.Name == "")
		switch {
		case kind == Tools:
			for name := range settings.Classes.byTool {
				if strings.HasPrefix(name, server.Prefix) {
					offers[name] = nil
				}
			}
		case served: // the route's class lists them all
			entryOf = func(string) *Entry { return new(Entry) }
		default:
			entryOf = func(string) *Entry { return nil }
		}
		if served {
			if err := EachOffered(ctx, client, kind, func(name string, definition []byte) { offers[name] = append(offers[name], definition) }); err != nil {
				return nil, err
			}
		}
		for _, name := range slices.Sorted(maps.Keys(offers)) {
			f := compare(kind, entryOf(name), set[kind][name], offers[name])
			if f.Route, f.Server, f.Kind, f.Name = client.Route.Path, server.Name, kind, name; f.Pin != nil {
				f.Pin.text = texts.add(f.Pin.Definition())
			}
			findings = append(findings, f)
		}
	}
	return findings, nil
}

// Strays returns a Finding for each listed tool that has the prefix of none of a route's servers.
func Strays(route *call.Route, settings Settings) (findings []Finding) {
	for name, entry := range settings.Classes.byTool {
		if route.ServerOf(name) < 0 && entry.Impact != call.Binding {
			findings = append(findings, Finding{Route: route.Path, Name: name, State: Missing, Problem: "it has no server's prefix"})
		}
	}
	slices.SortFunc(findings, func(a, b Finding) int { return strings.Compare(a.Name, b.Name) })
	return findings
}

func compare(kind Kind, entry *Entry, pinned *Pin, definitions [][]byte) (f Finding) {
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
	case entry.Disputed():
		f.State, f.Problem = Invalid, "it fits several patterns, and none is the narrowest; list it by its exact name"
	}
	if f.State != "" {
		return f
	}
	offered, err := pinFor(kind, entry, definitions)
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

func pinFor(kind Kind, entry *Entry, definitions [][]byte) (*Pin, error) {
	pin, err := NewPin(kind, definitions[0])
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(definitions, func(other []byte) bool { return !pin.Matches(other) }) {
		return nil, errors.New("it is offered twice, with different definitions")
	}
	if kind != Tools {
		return pin, nil
	}
	var s schemas // and not the pin's own, which would be kept
	if err := s.compile(pin.Definition()); err != nil {
		return nil, err
	}
	// A misspelt binding would find nothing, and so check nothing.
	for _, place := range entry.Bind.Places() {
		if argument := place[len(mcp.ArgumentsAt)]; !s.input.Declares(argument) {
			return nil, fmt.Errorf("the catalogue binds the argument %q, which its inputSchema does not have", argument)
		}
	}
	return pin, nil
}
