package catalogue

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/emmansun/gmsm/sm3"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/gowebpki/jcs"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/content/schema"
	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
)

// A Pin is a definition as it was approved.
type Pin struct {
	// Name has the server's prefix, once the pin has been read from its file.
	Name string
	// SM3 is that of the definition's RFC 8785 form.
	SM3      string
	PinnedAt time.Time

	kind Kind
	text text
}

// Definition returns it as the server gave it, without white space. It must not be changed.
func (p *Pin) Definition() []byte { return p.text.bytes() }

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
	return &Pin{Name: name, SM3: envelope.Digest(sm3.Sum(canonical)).String(), PinnedAt: time.Now().UTC(), kind: kind, text: plainText(compact.Bytes())}, err
}

// Matches reports whether a definition is the pinned one, however it is laid out and its schemas' sets are ordered.
func (p *Pin) Matches(definition []byte) bool {
	if sha256.Sum256(definition) == p.text.print {
		return true
	} else if compact := jsontext.Value(definition).Clone(); compact.Compact() == nil && sha256.Sum256(compact) == p.text.print {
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
	canonical, _ := jcs.Transform(p.Definition()) // it was made once already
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
	return &Pin{Name: p.Name, SM3: p.SM3, PinnedAt: time.Now().UTC(), kind: p.kind, text: p.text}
}
