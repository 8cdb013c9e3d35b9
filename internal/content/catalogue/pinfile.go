package catalogue

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/emmansun/gmsm/sm3"

	"github.com/qifeng-gateway/qifeng/internal/files/textfile"
)

const pinFormat = 1

// Pins holds those of one kind, by name.
type Pins map[string]*Pin

// A PinSet is all of one route's.
type PinSet [kinds]Pins

// A reader that knows only tools passes over the other lists, so gateways can be upgraded after the file.
type pinFile struct {
	Format    int    `json:"qifeng_tool_pins"`
	Tools     []*Pin `json:"tools"`
	Prompts   []*Pin `json:"prompts,omitempty"`
	Templates []*Pin `json:"templates,omitempty"`
}

// ReadPins returns none for a file that does not exist yet.
func ReadPins(path string) (set PinSet, err error) {
	var file pinFile
	switch err := textfile.ReadJSON(path, &file); {
	case errors.Is(err, fs.ErrNotExist):
	case file.Format > pinFormat: // whatever its other members have become
		return set, fmt.Errorf("%s has format %d, and this version reads only %d", path, file.Format, pinFormat)
	case err != nil:
		return set, err
	case file.Format != pinFormat:
		return set, fmt.Errorf("%s is not a file of tool pins", path)
	}
	for kind, stated := range [kinds][]*Pin{Tools: file.Tools, Prompts: file.Prompts, Templates: file.Templates} {
		if set[kind], err = verify(Kind(kind), stated); err != nil {
			return PinSet{}, fmt.Errorf("%s: %w", path, err)
		}
	}
	return set, nil
}

func verify(kind Kind, all []*Pin) (Pins, error) {
	pins := Pins{}
	for i, stated := range all {
		if stated == nil {
			return nil, fmt.Errorf("%ss[%d] is null", kind, i)
		}
		pin, err := NewPin(kind, stated.Definition)
		if err != nil || pin.Name != stated.Name || !strings.EqualFold(pin.SM3, stated.SM3) || pins[pin.Name] != nil {
			return nil, fmt.Errorf("the pin of %q is repeated, or was edited; restore the file, or remove it and pin again", kind.Label(stated.Name))
		}
		pin.PinnedAt, pins[pin.Name] = stated.PinnedAt, pin
	}
	return pins, nil
}

// reuse takes each pin that is unchanged from an earlier reading, whose schemas may be compiled already.
func (set PinSet) reuse(earlier PinSet) {
	for kind, pins := range set {
		for name, pin := range pins {
			if old := earlier[kind][name]; old != nil && old.PinnedAt.Equal(pin.PinnedAt) && bytes.Equal(old.Definition, pin.Definition) {
				pins[name] = old
			}
		}
	}
}

func (pins Pins) sorted() []*Pin {
	all := make([]*Pin, 0, len(pins))
	for _, name := range slices.Sorted(maps.Keys(pins)) {
		all = append(all, pins[name])
	}
	return all
}

// Write replaces the file in one step.
func (set PinSet) Write(path string) error {
	return textfile.ReplaceJSON(path, pinFile{pinFormat, set[Tools].sorted(), set[Prompts].sorted(), set[Templates].sorted()})
}

func (set PinSet) count() int { return len(set[Tools]) + len(set[Prompts]) + len(set[Templates]) }

// version covers the classes and the pinned definitions, and not when they were pinned.
func (set PinSet) version(classes *Classes) string {
	hash := sm3.New()
	hash.Write([]byte(classes.version))
	for kind := range kinds {
		for _, pin := range set[kind].sorted() {
			hash.Write([]byte(kind.Label(pin.SM3)))
		}
	}
	return fmt.Sprintf("%.8x", hash.Sum(nil))
}
