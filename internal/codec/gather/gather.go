// Package gather makes many MCP servers look like one. Each has a prefix, which begins the names of its tools, prompts and tasks.
// It carries calls, and leaves lists to the catalogue.
package gather

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope/sse"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
	"github.com/qifeng-gateway/qifeng/internal/transport/upstream"
)

// A Codec sends each request to one of its client's Servers. It implements upstream.Codec.
type Codec struct {
	client *upstream.Client
	// former has, by prefix, the servers that a reload took away, so that their tasks can still be cancelled.
	former    map[string]*upstream.Client
	listeners *listeners
}

// New returns the Codec of a route's client.
func New(client *upstream.Client) *Codec {
	return &Codec{client: client, listeners: &listeners{all: map[*listener]bool{}}}
}

// Succeed implements upstream.Codec.
func (c *Codec) Succeed(earlier upstream.Codec) {
	old, same := earlier.(*Codec)
	if !same {
		return
	}
	c.listeners, c.former = old.listeners, map[string]*upstream.Client{}
	maps.Copy(c.former, old.former)
	for _, server := range old.client.Servers {
		c.former[prefixOf(server)] = server
	}
	for _, server := range c.client.Servers {
		if before := c.former[prefixOf(server)]; before != nil {
			server.Succeed(before)
			delete(c.former, prefixOf(server))
		}
	}
}

func prefixOf(server *upstream.Client) string { return server.Route.Server.Prefix }

// Close implements upstream.Codec.
func (c *Codec) Close() {
	for _, server := range c.client.Servers {
		server.Close()
	}
}

// Discover implements upstream.Codec. Each server speaks for itself.
func (c *Codec) Discover(context.Context) (string, error) { return "MCP " + mcp.Revision, nil }

var (
	faultNoServer = call.Faultf(http.StatusBadRequest, mcp.CodeUnknownTool, "no such tool or prompt is known")
	errNoServer   = fmt.Errorf("%w: none of the route's servers has the task's prefix", upstream.ErrNotSent)
)

// Do implements upstream.Codec.
func (c *Codec) Do(ctx context.Context, request *upstream.Request, deadline time.Time) (*upstream.Response, error) {
	named := mcp.ReadNamed(request.Body)
	switch {
	case named.ID == nil: // a call is cancelled by leaving it, and this does not say which server has the call
		return upstream.Whole(http.StatusAccepted, nil), nil
	case named.Method == mcp.Discover:
		return upstream.Whole(http.StatusOK, mcp.GatheredDiscovery(named.ID)), nil
	case named.Method == mcp.Listen:
		return c.listen(ctx, request, named, deadline)
	case named.Name == "":
		return upstream.Whole(mcp.NoResources.Status, mcp.Refuse(named.ID, mcp.NoResources)), nil
	}
	server := c.serverOf(named.Name, request.ID == "")
	if server == nil && mcp.AboutTask(named.Method) {
		return nil, errNoServer
	} else if server == nil {
		return upstream.Whole(faultNoServer.Status, mcp.Refuse(named.ID, faultNoServer)), nil
	}
	sent := addressedTo(server, request)
	sent.Body = named.Without(prefixOf(server), sent.Header)
	response, err := server.Do(ctx, sent, deadline)
	if err == nil {
		response, err = withTasksPrefixed(response, server)
	}
	return response, naming(server, err)
}

// serverOf returns nil for a name without any server's prefix.
func (c *Codec) serverOf(name string, orFormer bool) *upstream.Client {
	if i := c.client.Route.ServerOf(name); i >= 0 {
		return c.client.Servers[i]
	}
	for prefix, server := range c.former {
		if orFormer && strings.HasPrefix(name, prefix) {
			return server
		}
	}
	return nil
}

// addressedTo returns a copy of a request, which has no body yet.
func addressedTo(server *upstream.Client, request *upstream.Request) *upstream.Request {
	return request.With(request.Method, server.Route.Upstream.EscapedPath(), nil)
}

// naming tells the log which server failed.
func naming(server *upstream.Client, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the server %s: %w", server.Route.Server.Name, err)
}

// withTasksPrefixed keeps two servers' tasks apart, and lets a later request find its server.
func withTasksPrefixed(response *upstream.Response, server *upstream.Client) (*upstream.Response, error) {
	if response.IsStream() {
		return response.WithEvents(&prefixing{Body: response, events: response.Events(server.MaxEvent), prefix: prefixOf(server)}), nil
	}
	body, err := response.Load(server.MaxBody)
	if err != nil {
		return nil, err
	} else if prefixed := mcp.WithTaskPrefixed(body, prefixOf(server)); len(prefixed) != len(body) {
		return response.WithJSON(response.Status, prefixed), nil
	}
	return response, nil
}

// prefixing is a server's stream. It waits no more than that does, so it can be polled.
type prefixing struct {
	upstream.Body
	events *sse.Reader
	prefix string
	unread []byte
}

func (b *prefixing) Read(p []byte) (int, error) {
	if len(b.unread) == 0 {
		event, err := b.events.Next()
		if b.unread = nil; err != nil {
			return 0, err
		}
		event.Data = mcp.WithTaskPrefixed(event.Data, b.prefix)
		b.unread = event.Append(nil)
	}
	n := copy(p, b.unread)
	b.unread = b.unread[n:]
	return n, nil
}
