// Package codec connects to a route's server in whichever form of its protocol that speaks.
package codec

import (
	"github.com/qifeng-gateway/qifeng/internal/codec/a2acodec"
	"github.com/qifeng-gateway/qifeng/internal/codec/gather"
	"github.com/qifeng-gateway/qifeng/internal/codec/mcpcodec"
	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
	"github.com/qifeng-gateway/qifeng/internal/protocol/upstreamctx"
	"github.com/qifeng-gateway/qifeng/internal/transport/upstream"
)

// Connect returns a client that takes and gives the one form that is signed.
func Connect(route *call.Route, keys upstreamctx.Keyring) *upstream.Client {
	if route.Gathers() {
		client := upstream.NewClient(route, nil)
		for _, server := range route.Servers {
			client.Servers = append(client.Servers, Connect(server, keys))
		}
		client.Codec = gather.New(client)
		return client
	}
	client := upstream.NewClient(route, keys.Signer(route.Upstream.Host))
	switch protocol := route.Protocol.(type) {
	case mcp.Protocol:
		client.Codec = mcpcodec.New(client, protocol)
	case a2a.Protocol:
		client.Codec = a2acodec.New(client, protocol.Rules)
	}
	return client
}
