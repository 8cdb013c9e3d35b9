// Package cards keeps the agent cards that the bank has approved, and compares an upstream's with them.
package cards

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"github.com/emmansun/gmsm/sm3"

	"github.com/qifeng-gateway/qifeng/internal/a2a"
	"github.com/qifeng-gateway/qifeng/internal/call"
	"github.com/qifeng-gateway/qifeng/internal/textfile"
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

// Read reads a file of pins.
func Read(path string) (Pins, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	var raw map[string]json.RawMessage
	if err := json.Unmarshal([]byte(text), &raw); err != nil {
		return nil, fmt.Errorf("%s is not a JSON object of pinned cards: %w", path, err)
	}
	pins := Pins{}
	for name, card := range raw {
		if pins[name], err = a2a.ReadCard(card); err != nil {
			return nil, fmt.Errorf("%s is not a file of pinned cards: under %q, %w", path, name, err)
		}
	}
	return pins, nil
}

// Write replaces the file in one step, since running gateways read it.
func (p Pins) Write(path string) error {
	text, err := json.MarshalIndent(p, "", "  ")
	if err != nil {
		return err
	}
	draft := fmt.Sprint(path, ".", os.Getpid())
	if err = textfile.Create(draft, append(text, '\n'), 0o644); err == nil {
		err = os.Rename(draft, path)
	}
	if err != nil {
		return errors.Join(err, os.RemoveAll(draft))
	}
	return nil
}
