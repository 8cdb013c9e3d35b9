// Package inventory tells the audit log what has changed in a gateway's config and pins, and who changed it.
//
// It compares what is in force with what was last recorded. So it finds a change whether
// a command or an editor made it, and whether or not a gateway was running.
package inventory

import (
	"slices"
	"strings"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/content/cards"
	"github.com/qifeng-gateway/qifeng/internal/content/catalogue"
	"github.com/qifeng-gateway/qifeng/internal/state/audit"
)

// Values are what one file says, by name.
type Values map[string]string

// changesTo returns the differences in order of name.
func (before Values) changesTo(after Values) (items []audit.Item) {
	for name, value := range after {
		if before[name] != value {
			items = append(items, audit.Item{Name: name, Before: before[name], After: value})
		}
	}
	for name, value := range before {
		if _, kept := after[name]; !kept {
			items = append(items, audit.Item{Name: name, Before: value})
		}
	}
	slices.SortFunc(items, func(a, b audit.Item) int { return strings.Compare(a.Name, b.Name) })
	return items
}

// A Reader returns the Values of one kind of file.
type Reader func(path string) (Values, error)

// ReadConfig is the Reader of gateway.yaml.
func ReadConfig(path string) (Values, error) { return config.ReadSettings(path) }

// ReadCards is the Reader of an A2A route's pins.
func ReadCards(path string) (Values, error) {
	pins, err := cards.Read(path)
	values := Values{}
	for name, card := range pins {
		values["card:"+name] = cards.Digest(card)
	}
	return values, err
}

// ReadTools is the Reader of an MCP route's pins. A value has its time, since pinning
// the same definition again puts a tool that had changed back into use.
func ReadTools(path string) (Values, error) {
	set, err := catalogue.ReadPins(path)
	values := Values{}
	for kind, pins := range set {
		for name, pin := range pins {
			values[catalogue.Kind(kind).String()+":"+name] = pin.SM3 + " " + pin.PinnedAt.Format(time.RFC3339Nano)
		}
	}
	return values, err
}
