package bankkeys

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/files/durable"
	"github.com/qifeng-gateway/qifeng/internal/files/textfile"
)

const fileVersion = 1

type file struct {
	Version int    `json:"version"`
	Notes   []note `json:"keys"`
}

// Load returns the pinned keys together with what a file says. An empty path, or a missing file, says nothing.
func Load(pinned []envelope.TrustedKey, path string) (*Trust, error) {
	notes, err := read(path)
	return newTrust(pinned, notes), err
}

func read(path string) ([]note, error) {
	if path == "" {
		return nil, nil
	}
	text, err := textfile.Read(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var f file
	err = json.Unmarshal([]byte(text), &f, json.RejectUnknownMembers(true))
	if f.Version > fileVersion {
		return nil, fmt.Errorf("%s is of version %d, which takes a later qifeng", path, f.Version)
	} else if err != nil || f.Version != fileVersion || slices.ContainsFunc(f.Notes, note.damaged) {
		return nil, fmt.Errorf("%s is damaged; restore it, or move it aside and put the bank's present key in bank_keys", path)
	}
	return f.Notes, nil
}

func (n note) damaged() bool {
	return n.Key.PublicKey == nil || n.ID != n.Key.ID().String() || !slices.Contains([]string{listed, dropped, withdrawn}, n.Status)
}

// save adds notes to a file that other processes may add to as well, and returns what it then holds.
func save(path string, notes []note) ([]note, error) {
	kept, err := read(path)
	if err != nil || path == "" {
		return notes, err
	}
	if notes = merge(kept, notes...); slices.EqualFunc(kept, notes, note.equal) {
		return notes, nil
	}
	text, err := json.Marshal(file{fileVersion, notes}, jsontext.WithIndent("  "))
	if err != nil {
		return notes, err
	}
	return notes, durable.Replace(path, 0o644, durable.Bytes(append(text, '\n')))
}

func (n note) equal(other note) bool {
	return n.IssuedAt.Equal(other.IssuedAt) && n.NotBefore.Equal(other.NotBefore) && n.NotAfter.Equal(other.NotAfter)
}
