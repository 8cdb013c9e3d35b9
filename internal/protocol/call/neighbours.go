package call

import "slices"

// SharesServer reports whether two routes have one server behind them.
func (r *Route) SharesServer(other *Route) bool { return sameServer(r.Upstream, other.Upstream) }

// Beneath reports whether the laxest of servers would find a target at a path or below it, and returns the rest as that reads it.
func Beneath(target, path string) (rest string, below bool) {
	rest, below = cutLoosely(target, path)
	return rest, below && (rest == "" || rest[0] == '/' || rest[0] == '.')
}

// Yields reports whether a path on the route's server is more another route's than its own.
func (r *Route) Yields(path string) bool {
	own := r.Upstream.EscapedPath()
	_, isOwn := Beneath(path, own)
	return slices.ContainsFunc(r.Reserved, func(reserved string) bool {
		_, theirs := Beneath(path, reserved)
		return theirs && (!isOwn || len(reserved) >= len(own))
	})
}
