package upstream

import "sync"

// A Directory has the latest Client of each route that was ever put.
type Directory struct{ byRoute sync.Map }

// Put replaces the route's earlier Client.
func (d *Directory) Put(c *Client) { d.byRoute.Store(c.Route.Path, c) }

// Get returns nil for an unknown route.
func (d *Directory) Get(route string) *Client {
	found, _ := d.byRoute.Load(route)
	client, _ := found.(*Client)
	return client
}
