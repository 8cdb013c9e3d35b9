// Package secure makes the handshake above a socket, and hides from its users
// whether a connection is TLS or TLCP.
package secure

import (
	"crypto/tls"

	"github.com/qifeng-gateway/qifeng/internal/transport/tlcp"
)

// A Protocol protects a connection.
type Protocol string

// The protocols.
const (
	TLS  Protocol = "TLS"
	TLCP Protocol = "TLCP"
)

// State is what a handshake settled. The zero value is that of a plain connection.
type State struct {
	Protocol Protocol
	// Certificate is the one whose key the other end signed with, in DER, or nil.
	Certificate []byte
	// ALPN is the application protocol that was agreed, or empty.
	ALPN string
}

func tlsState(state tls.ConnectionState) State {
	s := State{Protocol: TLS, ALPN: state.NegotiatedProtocol}
	if len(state.PeerCertificates) > 0 {
		s.Certificate = state.PeerCertificates[0].Raw
	}
	return s
}

func tlcpState(state tlcp.ConnectionState) State {
	s := State{Protocol: TLCP, ALPN: state.NegotiatedProtocol}
	if state.PeerSign != nil {
		s.Certificate = state.PeerSign.Raw
	}
	return s
}
