package cedar

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cedar-policy/cedar-go/types"

	"github.com/qifeng-gateway/qifeng/internal/pdp"
)

const actionType = "Action"

// entityTypes has "User" under "user", and so on.
var entityTypes = func() map[string]types.EntityType {
	names := map[string]types.EntityType{}
	for _, name := range slices.Concat(pdp.SubjectTypes, pdp.ResourceTypes) {
		names[name] = types.EntityType(strings.ToUpper(name[:1]) + name[1:])
	}
	return names
}()

// entities are the two that a question knows.
type entities struct{ subject, resource types.Entity }

func (e *entities) Get(uid types.EntityUID) (types.Entity, bool) {
	switch uid {
	case e.subject.UID:
		return e.subject, true
	case e.resource.UID:
		return e.resource, true
	}
	return types.Entity{}, false
}

// entity adds the attribute id, because a rule cannot otherwise read an ID as text.
func entity(e *pdp.Entity) (types.Entity, error) {
	kind, ok := entityTypes[e.Type]
	if !ok {
		return types.Entity{}, fmt.Errorf("%q is not a type of entity", e.Type)
	}
	attributes, err := record(e.Properties)
	if err != nil {
		return types.Entity{}, err
	}
	attributes["id"] = types.String(e.ID)
	return types.Entity{UID: types.NewEntityUID(kind, types.String(e.ID)), Attributes: types.NewRecord(attributes)}, nil
}

func record(properties pdp.Properties) (types.RecordMap, error) {
	values := make(types.RecordMap, len(properties)+1)
	for name, value := range properties {
		switch value := value.(type) {
		case string:
			values[types.String(name)] = types.String(value)
		case bool:
			values[types.String(name)] = types.Boolean(value)
		case int64:
			values[types.String(name)] = types.Long(value)
		case []string:
			members := make([]types.Value, len(value))
			for i, member := range value {
				members[i] = types.String(member)
			}
			values[types.String(name)] = types.NewSet(members...)
		default:
			return nil, fmt.Errorf("the property %s may not be a %T", name, value)
		}
	}
	return values, nil
}
