package a2a

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"
)

// A Binding is a version of A2A over a transport.
type Binding struct{ Version, Transport string }

// The transports over HTTP, as cards name them.
const (
	HTTPJSON = "HTTP+JSON"
	JSONRPC  = "JSONRPC"
)

// The bindings that are served. Only REST is signed.
var (
	REST     = Binding{Version, HTTPJSON}
	RPC      = Binding{Version, JSONRPC}
	OlderRPC = Binding{OlderVersion, JSONRPC}

	// Served has first what takes the least translation.
	Served = []Binding{REST, RPC, OlderRPC}
)

// WhatWorks lists the served bindings for people.
const WhatWorks = "A2A 1.0 over HTTP+JSON or JSON-RPC, or A2A 0.3 over JSON-RPC"

func (b Binding) String() string {
	return fmt.Sprintf("A2A %.16s over %.16s", b.Version, strings.NewReplacer(JSONRPC, "JSON-RPC", "GRPC", "gRPC").Replace(b.Transport))
}

// An Interface is where a card says that a binding is spoken.
type Interface struct {
	Binding
	URL, Tenant string
}

// Path returns the escaped path of the URL, unless a server might read that as another.
func (i Interface) Path() (_ string, ok bool) {
	u, err := url.Parse(i.URL)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Opaque != "" {
		return "", false
	}
	path := cmp.Or(u.EscapedPath(), "/")
	return path, !evasivePath.MatchString(path) && !strings.Contains(path, "//")
}

// Interfaces returns all that the card names, in the form of 1.0 or an earlier one.
func (c Card) Interfaces() (all []Interface) {
	add := func(version, transport string, i map[string]any) {
		if address := textIn(i["url"]); address != "" {
			all = append(all, Interface{Binding{Minor(version), strings.ToUpper(transport)}, address, textIn(i["tenant"])})
		}
	}
	for _, i := range objectsIn(c["supportedInterfaces"]) {
		add(cmp.Or(textIn(i["protocolVersion"]), Version), textIn(i["protocolBinding"]), i)
	}
	version := cmp.Or(textIn(c["protocolVersion"]), OlderVersion) // the default in that version's schema
	add(version, cmp.Or(textIn(c["preferredTransport"]), JSONRPC), c)
	for _, i := range objectsIn(c["additionalInterfaces"]) {
		add(version, textIn(i["transport"]), i)
	}
	return all
}

// CheckServed says what an agent speaks and what would work, if none of its interfaces is served.
func CheckServed(interfaces []Interface) error {
	var offered []string
	for _, i := range interfaces {
		if slices.Contains(Served, i.Binding) {
			return nil
		} else if !slices.Contains(offered, i.String()) {
			offered = append(offered, i.String())
		}
	}
	return fmt.Errorf("the agent's card offers %.300s; it must offer %s", cmp.Or(strings.Join(offered, " and "), "no interface"), WhatWorks)
}
