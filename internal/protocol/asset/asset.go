// Package asset is what the registry of skills, the gateway and a partner agree on. docs/reference/assets.md is the specification.
package asset

import (
	"encoding/hex"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/emmansun/gmsm/sm3"

	"github.com/qifeng-gateway/qifeng/envelope"
)

const (
	domainContent = "QIFENG-ASSET-CONTENT-v1\n"
	domainVersion = "QIFENG-ASSET-VERSION-v1\n"
)

// A Kind says what an asset is for.
type Kind string

// The kinds.
const (
	Skill        Kind = "skill"
	Procedure    Kind = "sop"
	Knowledge    Kind = "knowledge"
	Extension    Kind = "extension"
	Instructions Kind = "instructions"
	Profile      Kind = "profile"
	Environment  Kind = "environment"
	Evals        Kind = "evals"
)

// IsFound reports whether an agent looks for such assets. The others come by scope, or never.
func (k Kind) IsFound() bool { return k == Skill || k == Procedure || k == Knowledge }

// Stands reports whether every session in its scope is given it.
func (k Kind) Stands() bool { return k == Instructions || k == Profile || k == Environment }

// Main is the name of the file that has its text.
func (k Kind) Main() string {
	if k == Skill {
		return "SKILL.md"
	}
	return "text.md"
}

// RulesFile has, in words, the rules that standing instructions or a profile set.
const RulesFile = "rules.md"

// Files are an asset's content, by path.
type Files map[string]string

// Digest is in hex.
func (f Files) Digest() string {
	hash := sm3.New()
	hash.Write([]byte(domainContent))
	for _, name := range slices.Sorted(maps.Keys(f)) {
		_, _ = fmt.Fprintf(hash, "%x %x\n", name, sm3.Sum([]byte(f[name]))) // a hash takes all
	}
	return hex.EncodeToString(hash.Sum(nil))
}

// A Version names one of an asset's.
type Version struct {
	ID     string `json:"id"`
	Kind   Kind   `json:"kind"`
	Number int    `json:"version"`
	Digest string `json:"digest"`
}

func (v Version) String() string { return fmt.Sprint(v.ID, "@", v.Number) }

// Name is the last part of its ID.
func (v Version) Name() string { return v.ID[strings.LastIndexByte(v.ID, '/')+1:] }

// Hash is what the bank's key seals.
func (v Version) Hash() envelope.Digest {
	return sm3.Sum(fmt.Appendf(nil, "%s%x %x %d %s", domainVersion, v.ID, v.Kind, v.Number, v.Digest))
}

// A Copy is a version with its content.
type Copy struct {
	Version
	Files Files `json:"files"`
	// Seal is the seal record over its Hash.
	Seal string `json:"seal,omitempty"`
	// Extensions are the primary application's, for a domain's skill. Each has the name of its point.
	Extensions []Copy `json:"extensions,omitempty"`
	Expired    bool   `json:"expired,omitempty"`
}

var (
	frontmatter = regexp.MustCompile(`(?s)\A\s*---[ \t]*\n(.*?\n)??---[ \t]*(?:\n|\z)`)
	// Point is a line of a domain's skill at which an application's text goes.
	Point = regexp.MustCompile(`(?mi)^[ \t]*<!--\s*extension:\s*(\S+?)\s*-->[ \t]*(?:\n|\z)`)
)

// Split parts a text's frontmatter, if it has any, from its body. What it returns for the first keeps the numbers of its lines.
func Split(text string) (yaml, body string, found bool) {
	at := frontmatter.FindStringSubmatchIndex(text)
	if at == nil {
		return "", text, false
	} else if at[2] >= 0 {
		yaml = strings.Repeat("\n", strings.Count(text[:at[2]], "\n")) + text[at[2]:at[3]]
	}
	return yaml, text[at[1]:], true
}

// Text is the main file as an agent gets it.
func (c Copy) Text() string {
	text := c.Files[c.Kind.Main()]
	switch _, body, _ := Split(text); {
	case c.Kind == Environment:
		return "The environment " + c.Name() + ":\n\n" + text
	case c.Kind == Extension, c.Kind.Stands():
		return strings.TrimSpace(strings.TrimSpace(body)+"\n\n"+c.Files[RulesFile]) + "\n"
	case c.Kind == Procedure:
		return text + "\n> This procedure is for people and registered workflows. Tell of its steps, and never carry them out.\n"
	case c.Expired:
		return "> EXPIRED: this is past its valid_until, and may no longer be true.\n\n" + text
	}
	return Point.ReplaceAllStringFunc(text, func(point string) string {
		name := strings.ToLower(Point.FindStringSubmatch(point)[1])
		i := slices.IndexFunc(c.Extensions, func(e Copy) bool { return e.Name() == name })
		if i < 0 {
			return ""
		}
		e := c.Extensions[i]
		return fmt.Sprintf("<!-- begin extension layer=app id=%[1]s -->\n%[2]s<!-- end extension layer=app id=%[1]s -->\n", e.ID, e.Text())
	})
}
