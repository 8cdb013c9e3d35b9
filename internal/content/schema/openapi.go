package schema

import "slices"

// fromOpenAPI restates in JSON Schema what OpenAPI 3.0 says in a way of its own.
func (s subschema) fromOpenAPI() {
	// As OpenAPI 3.0.3 has it, nullable widens the type beside it and overrules nothing else, not even an enum.
	if stated := s.keywords["type"]; stated != nil && s.keywords["nullable"] == true {
		types, isList := stated.([]any)
		if !isList {
			types = []any{stated}
		}
		if !slices.Contains(types, "null") {
			s.keywords["type"] = append(types, "null")
		}
	}
	if s.draft4 { // whose exclusive bounds are booleans too
		return
	}
	for exclusive, inclusive := range map[string]string{"exclusiveMinimum": "minimum", "exclusiveMaximum": "maximum"} {
		if bound := s.keywords[inclusive]; s.keywords[exclusive] == true && bound != nil {
			s.keywords[exclusive] = bound
			delete(s.keywords, inclusive)
		} else if s.keywords[exclusive] == false {
			delete(s.keywords, exclusive)
		}
	}
}
