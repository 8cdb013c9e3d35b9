package call

import (
	"slices"
	"strings"
)

// UpstreamHeader returns the headers to forward, all of which were signed.
func (c *Call) UpstreamHeader() map[string]string {
	header, listed := make(map[string]string, len(c.Header)), c.Route.RequestHeaders
	for name, value := range c.Header {
		if OfProtocol(name) || listed == nil && !StaysHere(name) || slices.Contains(listed, name) {
			header[name] = value
		}
	}
	return header
}

// OfProtocol names the headers that pass on every route.
func OfProtocol(name string) bool {
	switch name {
	case "accept", "content-type", "content-encoding", "idempotency-key", "last-event-id", "origin",
		"a2a-version", "a2a-extensions", "mcp-protocol-version", "mcp-method", "mcp-name", "traceparent", "tracestate":
		return true
	}
	return strings.HasPrefix(name, "mcp-param-")
}

var posingPrefixes = []string{"bank-", "qifeng-", "x-forwarded-", "x-user", "x-remote-", "x-auth", "x-tenant", "x-principal", "x-ssl-"}

// StaysHere names the headers that are meant for the gateway, or with which a
// caller could pose as someone, or ask for something, other than was checked.
func StaysHere(name string) bool {
	switch name = strings.ReplaceAll(name, "_", "-"); name { // CGI-style servers read both alike
	case "host", "authorization", "dpop", "cookie", "accept-encoding", "expect", "forwarded", "x-real-ip", "remote-user", "mcp-session-id",
		"x-client-certificate", "x-terminator-secret", "client-cert", "client-cert-chain",
		"x-http-method", "x-http-method-override", "x-method-override", "x-original-url", "x-rewrite-url":
		return true
	}
	return slices.ContainsFunc(posingPrefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}
