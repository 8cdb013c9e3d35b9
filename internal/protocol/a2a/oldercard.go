package a2a

import (
	"maps"
)

// schemeMembers has, for each type of security scheme in 0.3, the member that holds one in 1.0.
var schemeMembers = map[string]string{
	"apiKey": "apiKeySecurityScheme", "http": "httpAuthSecurityScheme", "oauth2": "oauth2SecurityScheme",
	"openIdConnect": "openIdConnectSecurityScheme", "mutualTLS": "mtlsSecurityScheme",
}

// upgrade gives a card of 0.3 the form of 1.0, but for its interfaces.
func (c Card) upgrade() {
	capabilities := objectIn(c["capabilities"])
	if c.Extended() && capabilities != nil {
		capabilities["extendedAgentCard"] = true
	}
	delete(capabilities, "stateTransitionHistory")
	delete(c, "supportsAuthenticatedExtendedCard")

	schemes := objectIn(c["securitySchemes"])
	for name := range schemes {
		scheme := objectIn(schemes[name])
		if member, older := schemeMembers[textIn(scheme["type"])]; older && scheme[member] != nil { // it has both forms
			schemes[name] = map[string]any{member: scheme[member]}
		} else if older {
			rename(scheme, "in", "location")
			delete(scheme, "type")
			schemes[name] = map[string]any{member: scheme}
		}
	}
	for _, secured := range append(objectsIn(c["skills"]), c) {
		var requirements []any
		for _, older := range objectsIn(secured["security"]) {
			requirements = append(requirements, map[string]any{"schemes": mapValues(older, func(scopes any) any { return map[string]any{"list": scopes} })})
		}
		if delete(secured, "security"); requirements != nil && secured["securityRequirements"] == nil {
			secured["securityRequirements"] = requirements
		}
	}
}

// AddOlderForm repeats what a card of 1.0 says in the members that a client of 0.3 reads.
func (c Card) AddOlderForm() {
	for _, i := range c.Interfaces() {
		if i.Binding == OlderRPC {
			c["url"], c["preferredTransport"], c["protocolVersion"] = i.URL, JSONRPC, OlderVersion+".0"
		}
	}
	if c.Extended() {
		c["supportsAuthenticatedExtendedCard"] = true
	}
	for _, value := range objectIn(c["securitySchemes"]) {
		for older, member := range schemeMembers {
			if scheme := objectIn(value); objectIn(scheme[member]) != nil {
				maps.Copy(scheme, objectIn(scheme[member]))
				rename(scheme, "location", "in")
				scheme["type"] = older
			}
		}
	}
	for _, secured := range append(objectsIn(c["skills"]), c) {
		var security []any
		for _, requirement := range objectsIn(secured["securityRequirements"]) {
			security = append(security, mapValues(objectIn(requirement["schemes"]), func(scopes any) any {
				list, _ := objectIn(scopes)["list"].([]any)
				return append([]any{}, list...)
			}))
		}
		if security != nil {
			secured["security"] = security
		}
	}
}

func rename(object map[string]any, from, to string) {
	if value, has := object[from]; has {
		object[to] = value
		delete(object, from)
	}
}

func mapValues(object map[string]any, change func(any) any) map[string]any {
	changed := make(map[string]any, len(object))
	for name, value := range object {
		changed[name] = change(value)
	}
	return changed
}
