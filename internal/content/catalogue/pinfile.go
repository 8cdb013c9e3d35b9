package catalogue

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/emmansun/gmsm/sm3"
	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/arena"
	"github.com/qifeng-gateway/qifeng/internal/files/textfile"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
)

const pinFormat = 1

// Pins holds those of one kind, by name.
type Pins map[string]*Pin

// A PinSet is all of one server's.
type PinSet [kinds]Pins

// A reader that knows only tools passes over the other lists, so gateways can be upgraded after the file.
type pinFile struct {
	Format    int          `json:"qifeng_tool_pins"`
	Tools     []*storedPin `json:"tools"`
	Prompts   []*storedPin `json:"prompts,omitempty"`
	Templates []*storedPin `json:"templates,omitempty"`
}

// A storedPin has the server's own name, so a file stays good when its server joins others under a prefix.
type storedPin struct {
	Name       string          `json:"name"`
	SM3        string          `json:"sm3"`
	PinnedAt   time.Time       `json:"pinned_at"`
	Definition json.RawMessage `json:"definition"`
}

// PinFileOf returns the file of one of a route's Upstreams. Gathered servers have one each, in a folder.
func (s *Settings) PinFileOf(server *call.Route) string {
	if s.PinFile == "" || server.Server.Name == "" {
		return s.PinFile
	}
	return filepath.Join(s.PinFile, server.Server.Name+".json")
}

// ReadPins returns none for a file that does not exist yet.
func ReadPins(path string) (PinSet, error) { return ReadPinsUnder("", path) }

// ReadPinsUnder is ReadPins for a server whose names have a prefix.
func ReadPinsUnder(prefix, path string) (set PinSet, err error) {
	var file pinFile
	room := rooms.Get().(*bytes.Buffer)
	defer rooms.Put(room)
	content, err := readInto(room, path)
	if err == nil {
		if content, err = textfile.WithoutBOM(content); err == nil {
			err = jsonv2.Unmarshal(content, &file, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true), definitionsWithin(content))
		}
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case file.Format > pinFormat: // whatever its other members have become
		return set, fmt.Errorf("%s has format %d, and this version reads only %d", path, file.Format, pinFormat)
	case err != nil:
		return set, fmt.Errorf("%s: %w", path, err)
	case file.Format != pinFormat:
		return set, fmt.Errorf("%s is not a file of tool pins", path)
	}
	for kind, stated := range [kinds][]*storedPin{Tools: file.Tools, Prompts: file.Prompts, Templates: file.Templates} {
		if set[kind], err = verify(Kind(kind), prefix, stated); err != nil {
			return PinSet{}, fmt.Errorf("%s: %w", path, err)
		}
	}
	return set, nil
}

func readInto(room *bytes.Buffer, path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	room.Reset()
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
		room.Grow(int(info.Size()) + bytes.MinRead)
	}
	_, err = room.ReadFrom(file)
	return room.Bytes(), err
}

// definitionsWithin has each definition be a part of the text that is decoded, and not a copy.
func definitionsWithin(content []byte) jsonv2.Options {
	return jsonv2.WithUnmarshalers(jsonv2.UnmarshalFromFunc(func(d *jsontext.Decoder, definition *json.RawMessage) error {
		value, err := d.ReadValue()
		end := int(d.InputOffset())
		*definition = content[end-len(value) : end : end]
		return err
	}))
}

// verify makes a file's pins of a few large objects, which cost the collector far less than several for each.
func verify(kind Kind, prefix string, all []*storedPin) (Pins, error) {
	pins, made, texts := make(Pins, len(all)), make([]Pin, len(all)), new(packer)
	defer texts.flush()
	var names, digests arena.Strings
	var scratch jsontext.Value
	for i, stated := range all {
		if stated == nil {
			return nil, fmt.Errorf("%ss[%d] is null", kind, i)
		}
		name, definition := prefix+stated.Name, jsontext.Value(stated.Definition)
		if definition.Compact() != nil || !stated.describes(kind, definition, &scratch) || pins[name] != nil {
			return nil, fmt.Errorf("the pin of %q is repeated, or was edited; restore the file, or remove it and pin again", kind.Label(stated.Name))
		}
		made[i] = Pin{Name: names.Clone(name), SM3: digests.Clone(strings.ToLower(stated.SM3)), PinnedAt: stated.PinnedAt, kind: kind, text: texts.add(definition)}
		pins[made[i].Name] = &made[i]
	}
	return pins, nil
}

// describes tries a quicker maker of the canonical form first. The one that made the digest has the last word on a refusal.
func (s *storedPin) describes(kind Kind, definition jsontext.Value, canonical *jsontext.Value) bool {
	if name, err := jsonscan.PickText(definition, kind.list().Key); err != nil || name == "" || name != s.Name {
		return false
	}
	if *canonical = append((*canonical)[:0], definition...); canonical.Canonicalize() == nil && strings.EqualFold(envelope.Digest(sm3.Sum(*canonical)).String(), s.SM3) {
		return true
	}
	pin, err := NewPin(kind, definition)
	return err == nil && strings.EqualFold(pin.SM3, s.SM3)
}

func (pins Pins) stored() []*storedPin {
	all := make([]*storedPin, 0, len(pins))
	for _, name := range slices.Sorted(maps.Keys(pins)) {
		pin := pins[name]
		definition := pin.Definition()
		all = append(all, &storedPin{pin.kind.nameIn(definition), pin.SM3, pin.PinnedAt, definition})
	}
	return all
}

// Write replaces the file in one step.
func (set PinSet) Write(path string) error {
	return textfile.ReplaceJSON(path, pinFile{pinFormat, set[Tools].stored(), set[Prompts].stored(), set[Templates].stored()})
}

func (set PinSet) count() int { return len(set[Tools]) + len(set[Prompts]) + len(set[Templates]) }

// version covers the classes and the pinned definitions, and not when they were pinned.
func (set PinSet) version(classes *Classes) string {
	hash := sm3.New()
	hash.Write([]byte(classes.version))
	for kind, pins := range set {
		for _, name := range slices.Sorted(maps.Keys(pins)) {
			hash.Write([]byte(Kind(kind).Label(pins[name].SM3)))
		}
	}
	return fmt.Sprintf("%.8x", hash.Sum(nil))
}
