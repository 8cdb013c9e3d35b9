package call

import (
	"sort"
	"strings"
)

// A Server is one of those that an MCP route gathers.
type Server struct {
	// Name is for operators. Prefix begins the names of its tools, prompts and tasks, as callers know them.
	Name, Prefix string
}

// Gathers reports whether the route has many servers.
func (r *Route) Gathers() bool { return r.Servers != nil }

// Upstreams returns a route for each of its servers. Unless it gathers, that is itself.
func (r *Route) Upstreams() Routes {
	if r.Gathers() {
		return r.Servers
	}
	return Routes{r}
}

// ServerOf returns the place among the Upstreams of the one that has a tool, prompt or task, or -1.
func (r *Route) ServerOf(name string) int {
	if !r.Gathers() {
		return 0
	}
	// No prefix begins another, so only the last one that sorts before the name can begin it.
	i := sort.Search(len(r.Servers), func(i int) bool { return r.Servers[i].Server.Prefix >= name }) - 1
	if i < 0 || !strings.HasPrefix(name, r.Servers[i].Server.Prefix) {
		return -1
	}
	return i
}
