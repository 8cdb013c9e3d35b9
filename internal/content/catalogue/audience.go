package catalogue

import (
	"slices"

	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
)

// An Attribute is something about a caller that an Audience can ask for.
type Attribute int

// The attributes, the most telling first.
const (
	Branch Attribute = iota
	System
	Role
	DataScope
	UserType
	Channel
	ComplianceRating
	AuthStrength
	attributes
)

// String returns the attribute's key in a catalogue.
func (a Attribute) String() string {
	return [attributes]string{"branches", "systems", "roles", "data_scopes", "user_types", "channels", "compliance_ratings", "auth_strengths"}[a]
}

// heldBy yields a caller's values of an attribute.
func (a Attribute) heldBy(c *identity.Caller, yield func(string) bool) bool {
	switch a {
	case System:
		return slices.ContainsFunc(c.Systems, yield)
	case Role:
		return slices.ContainsFunc(c.Roles, yield)
	}
	return yield([attributes]string{
		Branch: c.Branch, DataScope: c.DataScope, UserType: c.UserType, Channel: c.Channel, ComplianceRating: c.ComplianceRating, AuthStrength: c.Strength(),
	}[a])
}

// An Audience has the values that each attribute may take. With none, any will do.
type Audience [attributes][]string

// Includes reports whether the caller has a listed value of every attribute that has a list.
func (a *Audience) Includes(c *identity.Caller) bool {
	_, lacks := a.Lacked(c)
	return !lacks
}

// Lacked returns the first attribute that keeps a caller out, if one does.
func (a *Audience) Lacked(c *identity.Caller) (_ Attribute, lacks bool) {
	for attribute := range attributes {
		listed := a[attribute]
		if len(listed) > 0 && !attribute.heldBy(c, func(value string) bool { return slices.Contains(listed, value) }) {
			return attribute, true
		}
	}
	return 0, false
}
