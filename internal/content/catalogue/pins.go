package catalogue

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/emmansun/gmsm/sm3"
	"github.com/gowebpki/jcs"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/content/schema"
	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
)

// A Pin is a definition as it was approved.
type Pin struct {
	Name string `json:"name"`
	// SM3 is that of the definition's RFC 8785 form.
	SM3        string          `json:"sm3"`
	PinnedAt   time.Time       `json:"pinned_at"`
	Definition json.RawMessage `json:"definition"`

	kind        Kind
	compileOnce sync.Once // on first use, since most of a large catalogue is never called
	schemas     schemas
	unusable    error
}

// NewPin pins a definition as of now.
func NewPin(kind Kind, definition []byte) (*Pin, error) {
	name, err := jsonscan.PickText(definition, kind.list().Key)
	if err != nil || name == "" {
		return nil, fmt.Errorf("a %s's definition needs one %s", kind, kind.list().Key)
	}
	canonical, err := jcs.Transform(definition)
	if err != nil {
		return nil, fmt.Errorf("%q: its definition has no canonical form: %w", name, err)
	}
	var compact bytes.Buffer // and not the canonical form, which rounds long numbers
	err = json.Compact(&compact, definition)
	return &Pin{Name: name, SM3: envelope.Digest(sm3.Sum(canonical)).String(), PinnedAt: time.Now().UTC(), Definition: compact.Bytes(), kind: kind}, err
}

// Matches reports whether a definition is the pinned one, however it is laid out and its schemas' sets are ordered.
func (p *Pin) Matches(definition []byte) bool {
	if bytes.Equal(definition, p.Definition) {
		return true
	}
	other, err := NewPin(p.kind, definition)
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
	return &Pin{Name: p.Name, SM3: p.SM3, PinnedAt: time.Now().UTC(), Definition: p.Definition, kind: p.kind}
}
