package catalogue

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/emmansun/gmsm/sm3"
	"github.com/gowebpki/jcs"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/jsonscan"
	"github.com/qifeng-gateway/qifeng/internal/schema"
	"github.com/qifeng-gateway/qifeng/internal/textfile"
)

const pinFormat = 1

// A Pin is a tool's definition as it was approved.
type Pin struct {
	Name string `json:"name"`
	// SM3 is that of the definition's RFC 8785 form.
	SM3        string          `json:"sm3"`
	PinnedAt   time.Time       `json:"pinned_at"`
	Definition json.RawMessage `json:"definition"`

	compileOnce sync.Once // on first use, since most of a large catalogue is never called
	schemas     schemas
	unusable    error
}

// NewPin pins a definition as of now.
func NewPin(definition []byte) (*Pin, error) {
	name, err := jsonscan.PickText(definition, "name")
	if err != nil || name == "" {
		return nil, errors.New("a tool's definition needs one name")
	}
	canonical, err := jcs.Transform(definition)
	if err != nil {
		return nil, fmt.Errorf("%q: its definition has no canonical form: %w", name, err)
	}
	var compact bytes.Buffer // and not the canonical form, which rounds long numbers
	err = json.Compact(&compact, definition)
	return &Pin{Name: name, SM3: envelope.Digest(sm3.Sum(canonical)).String(), PinnedAt: time.Now().UTC(), Definition: compact.Bytes()}, err
}

// Matches reports whether a definition is the pinned one, however it is laid out and its schemas' sets are ordered.
func (p *Pin) Matches(definition []byte) bool {
	if bytes.Equal(definition, p.Definition) {
		return true
	}
	other, err := NewPin(definition)
	return err == nil && (other.SM3 == p.SM3 || len(p.Differences(other)) == 0)
}

// Differences names the members in which another definition departs from this one.
func (p *Pin) Differences(other *Pin) (members []string) {
	ours, theirs := p.members(), other.members()
	all := maps.Clone(ours)
	maps.Copy(all, theirs)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(all)), func(name string) bool { return bytes.Equal(ours[name], theirs[name]) })
}

// members returns the definition's in the form in which they are compared.
// The digest is not taken of this form, since stored pins and audit logs have it as it is.
func (p *Pin) members() (members map[string]json.RawMessage) {
	canonical, _ := jcs.Transform(p.Definition) // it was made once already
	_ = json.Unmarshal(canonical, &members)
	for _, name := range []string{"inputSchema", "outputSchema"} {
		if sorted, err := schema.SortSets(members[name]); err == nil {
			members[name] = sorted
		}
	}
	return members
}

// renewed returns the same pin as of now.
func (p *Pin) renewed() *Pin {
	return &Pin{Name: p.Name, SM3: p.SM3, PinnedAt: time.Now().UTC(), Definition: p.Definition}
}

// Pins holds them by name.
type Pins map[string]*Pin

type pinFile struct {
	Format int    `json:"qifeng_tool_pins"`
	Tools  []*Pin `json:"tools"`
}

// ReadPins returns none for a file that does not exist yet.
func ReadPins(path string) (Pins, error) {
	var file pinFile
	if err := textfile.ReadJSON(path, &file); errors.Is(err, fs.ErrNotExist) {
		return Pins{}, nil
	} else if file.Format > pinFormat { // whatever its other members have become
		return nil, fmt.Errorf("%s has format %d, and this version reads only %d", path, file.Format, pinFormat)
	} else if err != nil {
		return nil, err
	} else if file.Format != pinFormat {
		return nil, fmt.Errorf("%s is not a file of tool pins", path)
	}
	pins := Pins{}
	for i, stated := range file.Tools {
		if stated == nil {
			return nil, fmt.Errorf("%s: tools[%d] is null", path, i)
		}
		pin, err := NewPin(stated.Definition)
		if err != nil || pin.Name != stated.Name || !bytes.EqualFold([]byte(pin.SM3), []byte(stated.SM3)) || pins[pin.Name] != nil {
			return nil, fmt.Errorf("%s: the pin of %q is repeated, or was edited; restore the file, or remove it and pin again", path, stated.Name)
		}
		pin.PinnedAt, pins[pin.Name] = stated.PinnedAt, pin
	}
	return pins, nil
}

func (pins Pins) sorted() []*Pin {
	all := make([]*Pin, 0, len(pins))
	for _, name := range slices.Sorted(maps.Keys(pins)) {
		all = append(all, pins[name])
	}
	return all
}

// Write replaces the file in one step.
func (pins Pins) Write(path string) error {
	return textfile.ReplaceJSON(path, pinFile{pinFormat, pins.sorted()})
}

// version covers the classes and the pinned definitions, and not when they were pinned.
func (pins Pins) version(classes *Classes) string {
	hash := sm3.New()
	hash.Write([]byte(classes.version))
	for _, pin := range pins.sorted() {
		hash.Write([]byte(pin.SM3))
	}
	return fmt.Sprintf("%.8x", hash.Sum(nil))
}
