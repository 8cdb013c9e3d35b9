// Package cards keeps the agent cards that the bank has approved, and compares an upstream's with them.
package cards

import (
	"encoding/hex"
	"encoding/json"
	"fmt"

	"github.com/emmansun/gmsm/sm3"

	"github.com/qifeng-gateway/qifeng/internal/files/textfile"
	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
)

// Pins are one route's cards, by the path at which the gateway serves each.
type Pins map[string]a2a.Card

// Digest names a card, however it is laid out. It is empty for none.
func Digest(card a2a.Card) string {
	if card == nil {
		return ""
	}
	digest := sm3.Sum(card.JSON())
	return hex.EncodeToString(digest[:])
}

// ExtendedPath is where a tenant's extended card is, below a route's path or its upstream's.
func ExtendedPath(route, tenant string) string { return a2a.Below(route, tenant) + "extendedAgentCard" }

// publicPath is where the public card is, likewise.
func publicPath(route string) string { return route + call.CardPath[1:] }

const pinFormat = 1

type pinFile[Card any] struct {
	Format int             `json:"qifeng_card_pins"`
	Cards  map[string]Card `json:"cards"`
}

// Read reads a file of pins.
func Read(path string) (Pins, error) {
	var file pinFile[json.RawMessage]
	err := textfile.ReadJSON(path, &file)
	switch {
	case file.Format > pinFormat: // whatever its other members have become
		return nil, fmt.Errorf("%s has format %d, and this version reads only %d", path, file.Format, pinFormat)
	case err != nil:
		return nil, err
	case file.Format != pinFormat:
		return nil, fmt.Errorf(`%s is not a file of pinned cards, as "qifeng card pin" writes them`, path)
	}
	pins := Pins{}
	for name, card := range file.Cards {
		if pins[name], err = a2a.ReadCard(card); err != nil {
			return nil, fmt.Errorf("%s: under %q, %w", path, name, err)
		}
	}
	return pins, nil
}

// ReadFor reads a route's pins. Its public card is served at its own path and at the root, so a pin for only one of them holds for both.
func ReadFor(route *call.Route, path string) (Pins, error) {
	pins, err := Read(path)
	switch own := publicPath(route.Path); {
	case !route.RootCard:
	case pins[own] == nil && pins[call.CardPath] != nil:
		pins[own] = pins[call.CardPath]
	case pins[own] != nil && pins[call.CardPath] == nil:
		pins[call.CardPath] = pins[own]
	}
	return pins, err
}

// Write replaces the file in one step.
func (p Pins) Write(path string) error {
	return textfile.ReplaceJSON(path, pinFile[a2a.Card]{pinFormat, p})
}
