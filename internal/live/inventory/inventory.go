// Package inventory tells the audit log what has changed in a gateway's config and pins, and who changed it.
//
// It compares what is in force with what was last recorded. So it finds a change whether
// a command or an editor made it, and whether or not a gateway was running.
package inventory

import (
	"encoding/hex"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/emmansun/gmsm/sm3"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/content/cards"
	"github.com/qifeng-gateway/qifeng/internal/content/catalogue"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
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

// ToolsOf returns the Reader of the pins of one of a route's Upstreams. A gathered server's file counts as
// one value, since the hundreds of thousands of pins of a route would not fit in the ledger's record.
func ToolsOf(server *call.Route) Reader {
	if server.Server.Name == "" {
		return ReadTools
	}
	return func(path string) (Values, error) {
		file, err := os.Open(path)
		if err != nil {
			return Values{}, err
		}
		defer func() { _ = file.Close() }()
		hash := sm3.New()
		_, err = io.Copy(hash, file)
		return Values{"server:" + server.Server.Name: hex.EncodeToString(hash.Sum(nil))}, err
	}
}
