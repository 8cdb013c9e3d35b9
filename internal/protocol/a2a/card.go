package a2a

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
)

// A Card is an agent card. Its numbers keep their digits.
type Card map[string]any

// ReadCard leaves out the signatures. Any rewriting breaks them, and some servers sign each answer anew.
func ReadCard(text []byte) (card Card, err error) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	if decoder.UseNumber(); !json.Valid(text) || decoder.Decode(&card) != nil || card == nil {
		return nil, errors.New("the agent card is not a JSON object")
	}
	remove(card, "signatures")
	return card, nil
}

// JSON encodes the card, with its members in order of name.
func (c Card) JSON() []byte { return jsonscan.Encode(c) }

// Extended reports whether the agent says that it has an extended card.
func (c Card) Extended() bool {
	return objectIn(c["capabilities"])["extendedAgentCard"] == true || c["supportsAuthenticatedExtendedCard"] == true
}

// Tenant returns the one that the card's preferred interface names.
func (c Card) Tenant() string {
	for _, preferred := range objectsIn(c["supportedInterfaces"]) {
		return textIn(preferred["tenant"])
	}
	return ""
}

// Repoint makes these the card's only interfaces, since clients send every later call to wherever it says.
func (c Card) Repoint(interfaces ...Interface) {
	remove(c, "supportedInterfaces", "url", "additionalInterfaces", "preferredTransport", "protocolVersion") // the rest are from before 1.0
	var list []any
	for _, i := range interfaces {
		entry := map[string]any{"url": i.URL, "protocolBinding": i.Transport, "protocolVersion": i.Version}
		if i.Tenant != "" {
			entry["tenant"] = i.Tenant
		}
		list = append(list, entry)
	}
	c["supportedInterfaces"] = list
}

// OfferAll makes a gateway's card that of an adapter, which serves every binding on the route at url.
func (c Card) OfferAll(url string) {
	tenant := c.Tenant()
	c.Repoint(Interface{REST, strings.TrimSuffix(url, "/"), tenant}, Interface{RPC, url, tenant},
		Interface{OlderRPC, Below(url, tenant), ""}) // 0.3 has no other place for a tenant
}

// Narrow leaves only what a gateway at url serves, in front of a server on this host.
func (c Card) Narrow(url, tenant, upstreamHost string) error {
	if err := CheckServed(c.Interfaces()); err != nil {
		return err
	}
	inside := insideOf(c, upstreamHost)
	c.upgrade()

	if _, hidden := inside.hide(c["securitySchemes"]); hidden { // without its URL a scheme is invalid, and so is what requires it
		for _, secured := range append(objectsIn(c["skills"]), c) {
			remove(secured, "securitySchemes", "securityRequirements", "security")
		}
	}
	if _, hidden := inside.hide(c["provider"]); hidden {
		delete(c, "provider")
	}
	delete(c, "supportedInterfaces")
	inside.hide(map[string]any(c))

	capabilities := objectIn(c["capabilities"])
	if remove(c, "capabilities"); capabilities != nil {
		remove(capabilities, "pushNotifications")
		capabilities["pushNotifications"], c["capabilities"] = false, capabilities
	}
	c.Repoint(Interface{REST, url, tenant})
	return nil
}

// remove takes members out under every spelling.
func remove(object map[string]any, names ...string) {
	for _, name := range names {
		maps.DeleteFunc(object, func(has string, _ any) bool { return loosely(has) == loosely(name) })
	}
}

// A value of another type than these expect counts as absent.

func textIn(value any) string {
	text, _ := value.(string)
	return text
}

func objectIn(value any) map[string]any {
	object, _ := value.(map[string]any)
	return object
}

func objectsIn(value any) (objects []map[string]any) {
	list, _ := value.([]any)
	for _, item := range list {
		objects = append(objects, objectIn(item))
	}
	return objects
}
