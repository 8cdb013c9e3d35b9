package pipeline

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/codec"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/retry"
	"github.com/qifeng-gateway/qifeng/internal/state/owners"
	"github.com/qifeng-gateway/qifeng/internal/state/tasklog"
	"github.com/qifeng-gateway/qifeng/internal/state/vault"
	"github.com/qifeng-gateway/qifeng/internal/transport/upstream"
)

const (
	addressFormat = 1
	// addressRenewal is how often an address is written again, so that it outlasts the owners of its route's tasks.
	addressRenewal = time.Hour
)

var errNoAddress = errors.New("neither the config nor the ledger has the task's route, so its upstream is unknown")

// A keptAddress lets any gateway of the ledger cancel the tasks of a route that its config lacks.
type keptAddress struct {
	Format int `json:"format"`
	config.RouteAddress
}

// upstreams has the latest client of each route that this process has known, by its addressName.
type upstreams struct {
	sync.Mutex
	byName map[string]*upstream.Client
}

func (u *upstreams) get(name string) *upstream.Client {
	u.Lock()
	defer u.Unlock()
	return u.byName[name]
}

// addressName has the kind in it, since a path may pass to a route of another.
func addressName(kind, path string) string { return "route " + kind + " " + path }

func kindOf(task owners.Entry) string {
	if task.Tool != "" {
		return "mcp"
	}
	return "a2a"
}

func (g *Gateway) addresses() vault.Table[keptAddress] {
	return vault.Table[keptAddress]{Records: g.store, Vault: g.vault}
}

// keepAddress runs until ctx ends.
func (s *snapshot) keepAddress(ctx context.Context, address config.RouteAddress) {
	name := addressName(address.Kind, address.Path)
	retry.Every(ctx, addressRenewal, func() {
		_ = retry.Persist(ctx, addressRenewal, func() error { // the store logs its own outages
			old, err := s.store.Record(ctx, name)
			if err == nil {
				next := s.addresses().Seal(name, keptAddress{addressFormat, address}, time.Now().Add(s.owners.Retention+2*addressRenewal))
				_, err = s.store.Swap(ctx, name, old.Value, next.Record) // if it loses, it does so to another gateway's
			}
			return err
		})
	})
}

// upstreamOf is Recaller.Upstream. A route that this process has served stays known to it.
func (g *Gateway) upstreamOf(ctx context.Context, task tasklog.Task, entry owners.Entry) (*upstream.Client, error) {
	name := addressName(kindOf(entry), task.Route)
	if known := g.taskUpstreams.get(name); known != nil {
		return known, nil
	}
	row, err := g.addresses().Get(ctx, name)
	switch {
	case err != nil:
		return nil, err
	case !row.Exists():
		return nil, errNoAddress
	case row.Value.Format != addressFormat:
		return nil, fmt.Errorf("the record %q has format %d, and this version reads only %d", name, row.Value.Format, addressFormat)
	}
	s := g.current.Load()
	route, keys, err := s.config.FormerRoute(row.Value.RouteAddress)
	if err == nil && keys != nil {
		err = g.openKeys(keys...)
	}
	if err != nil {
		return nil, err
	}
	g.taskUpstreams.Lock()
	defer g.taskUpstreams.Unlock()
	if g.taskUpstreams.byName[name] == nil { // a reload may have brought the route back meanwhile
		client := s.connect(route)
		client.Close() // so that it keeps no connection, like one that a reload has retired
		g.taskUpstreams.byName[name] = client
	}
	return g.taskUpstreams.byName[name], nil
}

// agentAt is tasks.Options.Agent.
func (g *Gateway) agentAt(path string) *upstream.Client {
	return g.taskUpstreams.get(addressName("a2a", path))
}

// enlistUpstreams tells tasks of this config's routes.
func (s *snapshot) enlistUpstreams() {
	s.taskUpstreams.Lock()
	defer s.taskUpstreams.Unlock()
	for path, r := range s.routes {
		s.taskUpstreams.byName[addressName(s.config.AddressOf(r.client.Route).Kind, path)] = r.client
	}
}

func (s *snapshot) connect(route *call.Route) *upstream.Client {
	client := codec.Connect(route, s.config.Voucher)
	for _, c := range append([]*upstream.Client{client}, client.Servers...) {
		c.MaxEvent, c.MaxBody, c.Memory = int(s.limits.Event), int(s.limits.ResponseBody), s.memory
	}
	return client
}
