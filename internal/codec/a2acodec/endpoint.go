package a2acodec

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
)

// An endpoint is where a binding is spoken on the upstream's server. No card can name another server.
type endpoint struct {
	a2a.Binding
	// path ends in a slash for HTTP+JSON.
	path string
	// tenant is the one that the card asks for, on a route that has none of its own.
	tenant string
}

func (e endpoint) String() string { return fmt.Sprintf("%v at %s", e.Binding, e.path) }

// configured is the endpoint of an agent that needs no card.
func (c *Codec) configured() endpoint { return endpoint{Binding: a2a.REST, path: c.base} }

// named returns the card's interfaces that this route may call, the best first, and why there would be none.
func (c *Codec) named(offered []a2a.Interface) (usable []endpoint, unusable error) {
	for _, binding := range a2a.Served {
		for _, i := range offered {
			if i.Binding != binding {
				continue
			}
			at, err := c.endpointOf(i)
			if unusable = cmp.Or(unusable, err); err == nil {
				usable = append(usable, at)
			}
		}
	}
	return usable, cmp.Or(unusable, a2a.CheckServed(offered))
}

func (c *Codec) endpointOf(i a2a.Interface) (endpoint, error) {
	path, plain := i.Path()
	at := endpoint{Binding: i.Binding, path: path}
	if i.Binding == a2a.REST {
		at.path = asFolder(path)
	}
	if !c.rules.Tenants && i.Version == a2a.Version && a2a.ValidTenant(i.Tenant) {
		at.tenant = i.Tenant
	}
	switch {
	case !plain:
		return at, fmt.Errorf("the agent's card offers %v at a URL that is not followed; it must be http or https, with no dot segment or escaped delimiter", i.Binding)
	case c.client.Route.Yields(path):
		return at, fmt.Errorf("the agent's card offers %v at a path that is another route's; give this agent a path of its own", i.Binding)
	case c.rules.Tenants && i.Version != a2a.Version:
		return at, fmt.Errorf("the agent speaks %v, which has no tenants; with multi_tenant it must offer %v or %v", i.Binding, a2a.REST, a2a.RPC)
	}
	return at, nil
}

// candidates has the upstream's own path before each one in the card, which may be that of a public URL.
// A server may want a final slash that its card leaves out, or the reverse, since it can redirect its other clients.
func (c *Codec) candidates(named []endpoint) []endpoint {
	all := []endpoint{c.configured()}
	for _, at := range named {
		paths := []string{at.path}
		if at.Binding != a2a.REST {
			if twin := slashTwin(at.path); !c.client.Route.Yields(twin) {
				paths = append(paths, twin)
			}
			if asFolder(at.path) != c.base {
				paths = append([]string{slashTwin(c.base), c.base}, paths...)
			}
		}
		for _, at.path = range paths {
			if !slices.Contains(all, at) {
				all = append(all, at)
			}
		}
	}
	return all
}

// slashTwin returns a path with a final slash if it has none, and else without.
func slashTwin(path string) string {
	if bare, had := strings.CutSuffix(path, "/"); had {
		return cmp.Or(bare, "/")
	}
	return path + "/"
}
