// Package codec connects to a route's server in whichever form of its protocol that speaks.
package codec

import (
	"github.com/qifeng-gateway/qifeng/internal/a2a"
	"github.com/qifeng-gateway/qifeng/internal/a2acodec"
	"github.com/qifeng-gateway/qifeng/internal/call"
	"github.com/qifeng-gateway/qifeng/internal/mcp"
	"github.com/qifeng-gateway/qifeng/internal/mcpcodec"
	"github.com/qifeng-gateway/qifeng/internal/upstream"
	"github.com/qifeng-gateway/qifeng/internal/vouch"
)

// Connect returns a client that takes and gives the one form that is signed.
func Connect(route *call.Route, keys vouch.Keyring) *upstream.Client {
	client := upstream.NewClient(route, keys.Signer(route.Upstream.Host))
	switch protocol := route.Protocol.(type) {
	case mcp.Protocol:
		client.Codec = mcpcodec.New(client, protocol)
	case a2a.Protocol:
		client.Codec = a2acodec.New(client, protocol.Rules)
	}
	return client
}
