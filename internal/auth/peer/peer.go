// Package peer tells who is at the other end of a connection, from its TLS or TLCP
// handshake or from the word of a terminator that has authenticated itself.
package peer

import (
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/transport/secure"
	"github.com/qifeng-gateway/qifeng/internal/transport/tlcp"
)

// Settings say how partners reach the gateway. The zero value is plain HTTP.
type Settings struct {
	// Certificate is the listener's own. Without one it speaks no TLS.
	Certificate *tls.Certificate
	// TLCP has the listener's own pair. Without one it speaks no TLCP.
	TLCP *tlcp.Config
	// Terminator, unless nil, is the only way in.
	Terminator *Terminator
	// Clients is nil if client certificates are not used.
	Clients *Trust
	// Optional lets in a client that has no certificate.
	Optional bool
}

// A Peer is a client. Without a certificate it has only an address.
type Peer struct {
	Address netip.Addr
	// Certificate is in DER, and has been verified.
	Certificate []byte
	// Thumbprint is RFC 8705's x5t#S256.
	Thumbprint string
	// Subject is in the form of RFC 2253.
	Subject string
	// NotAfter is when the first certificate in its chain expires.
	NotAfter time.Time
	// OverTLCP says that it made a TLCP handshake with the gateway itself.
	OverTLCP bool
}

// An Arrival is what came with a request, besides what the partner signed.
type Arrival struct {
	From net.Addr
	// Certificate is the one whose key made the handshake, in DER.
	Certificate []byte
	Protocol    secure.Protocol
	Header      http.Header
}

// Scheme is that by which partners address the gateway.
func (s Settings) Scheme() string {
	if s.Certificate != nil || s.TLCP != nil || s.Terminator != nil {
		return "https"
	}
	return "http"
}

// Peer identifies the client of one request. A connection may outlast its
// certificate, and a terminator's carries many clients.
func (s Settings) Peer(a Arrival) (Peer, error) {
	address, certificate, err := s.origin(a)
	if err != nil {
		return Peer{}, err
	}
	peer, err := s.client(certificate)
	peer.Address, peer.OverTLCP = address.Unmap(), a.Protocol == secure.TLCP && s.Terminator == nil
	return peer, err
}

// Address is Peer's, without the cost of a certificate. It is zero if a terminator's report is refused.
func (s Settings) Address(a Arrival) netip.Addr {
	address, _, _ := s.origin(a)
	return address.Unmap()
}

func (s Settings) origin(a Arrival) (netip.Addr, []byte, error) {
	if s.Terminator != nil {
		return s.Terminator.report(a)
	}
	from, _ := a.From.(*net.TCPAddr)
	return from.AddrPort().Addr(), a.Certificate, nil
}

func (s Settings) client(certificate []byte) (Peer, error) {
	switch {
	case s.Clients == nil, certificate == nil && s.Optional:
		return Peer{}, nil
	case certificate == nil:
		return Peer{}, ErrNoCertificate
	}
	return s.Clients.verifyFor(signing, certificate, time.Now())
}

// Recheck fails once a peer's certificate is revoked or has expired, or with
// ErrStaleCRL if that cannot be told. It verifies no signature again.
func (s Settings) Recheck(peer Peer) error {
	_, err := s.client(peer.Certificate)
	return err
}

// Every refusal wraps one of these.
var (
	ErrNotTerminator  = errors.New("the request did not come through the bank's terminator")
	ErrBadReport      = errors.New("the terminator's report of the client is unusable")
	ErrNoCertificate  = errors.New("a client certificate is required")
	ErrBadCertificate = errors.New("the client certificate is not accepted")
	ErrStaleCRL       = errors.New("the certificate revocation list is missing or out of date")
)

// Fault tells the partner the kind of refusal, and the log its details.
func Fault(err error) *call.Fault {
	for kind, code := range map[error]string{
		ErrNotTerminator: "not_terminator", ErrBadReport: "bad_terminator_report",
		ErrNoCertificate: "no_certificate", ErrBadCertificate: "bad_certificate",
	} {
		if errors.Is(err, kind) {
			return &call.Fault{Status: http.StatusForbidden, Code: code, Message: kind.Error(), Cause: err}
		}
	}
	return call.Unavailable("the check for revoked certificates", err)
}
