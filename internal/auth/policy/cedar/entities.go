package cedar

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cedar-policy/cedar-go/types"

	"github.com/qifeng-gateway/qifeng/internal/auth/policy"
)

const (
	actionType = "Action"
	// address is the one property that is not text to a rule, so that it can be tested against a range.
	address = "address"
)

// entityTypes has "User" under "user", and so on.
var entityTypes = func() map[string]types.EntityType {
	names := map[string]types.EntityType{}
	for _, name := range slices.Concat(policy.SubjectTypes, policy.ResourceTypes) {
		names[name] = types.EntityType(strings.ToUpper(name[:1]) + name[1:])
	}
	return names
}()

// entities are the two that a question knows. Converting costs more than deciding,
// so it waits until a rule looks, and covers only the attributes that some rule reads.
type entities struct {
	subject, resource entity
	attributes        []types.String
	err               error // sticky
}

type entity struct {
	types.Entity
	unconverted *policy.Entity
}

func newEntity(from *policy.Entity) (entity, error) {
	kind, ok := entityTypes[from.Type]
	if !ok {
		return entity{}, fmt.Errorf("%q is not a type of entity", from.Type)
	}
	return entity{types.Entity{UID: types.NewEntityUID(kind, types.String(from.ID))}, from}, nil
}

func (all *entities) Get(uid types.EntityUID) (types.Entity, bool) {
	for _, e := range []*entity{&all.subject, &all.resource} {
		if e.UID == uid {
			if e.unconverted != nil {
				e.Attributes, e.unconverted = all.record(e.unconverted), nil
			}
			return e.Entity, true
		}
	}
	return types.Entity{}, false
}

func (all *entities) record(from *policy.Entity) types.Record {
	attributes := types.RecordMap{}
	for _, name := range all.attributes {
		if name == "id" { // a rule cannot otherwise read an ID as text
			attributes[name] = types.String(from.ID)
		} else if property, ok := from.Properties[string(name)]; ok {
			var err error
			if attributes[name], err = value(property); err != nil {
				all.err = fmt.Errorf("%s: %w", string(name), err)
				return types.Record{}
			}
		}
	}
	return types.NewRecord(attributes)
}

// contextRecord leaves out an address that is unknown, so a rule that reads it fails.
func contextRecord(properties policy.Properties) (_ types.Record, err error) {
	attributes := types.RecordMap{}
	for name, property := range properties {
		if text, _ := property.(string); name == address {
			if ip, err := types.ParseIPAddr(text); err == nil {
				attributes[address] = ip
			}
		} else if attributes[types.String(name)], err = value(property); err != nil {
			return types.Record{}, fmt.Errorf("%s: %w", name, err)
		}
	}
	return types.NewRecord(attributes), nil
}

func value(property any) (types.Value, error) {
	switch property := property.(type) {
	case string:
		return types.String(property), nil
	case bool:
		return types.Boolean(property), nil
	case int64:
		return types.Long(property), nil
	case []string:
		members := make([]types.Value, len(property))
		for i, member := range property {
			members[i] = types.String(member)
		}
		return types.NewSet(members...), nil
	}
	return nil, fmt.Errorf("a property may not be a %T", property)
}
