// Package tlcp speaks TLCP (GB/T 38636-2020), as a client and as a server, in the manner of crypto/tls.
//
// It has full handshakes with SM2 certificates and nothing else: no resumption, renegotiation,
// compression, RSA or IBC. docs/reviewers/tlcp.md says in which order to read it.
package tlcp

import (
	"cmp"
	"crypto/rand"
	"crypto/tls"
	"io"
	"time"

	"github.com/emmansun/gmsm/smx509"
)

// Version is TLCP's number in records and hellos.
const Version = 0x0101

// SniffLen is how many bytes Sniff needs.
const SniffLen = 3

// Sniff reports whether a connection that begins with these bytes begins with a TLCP handshake.
func Sniff(first []byte) bool {
	return len(first) >= SniffLen && first[0] == recordHandshake && first[1] == Version>>8 && first[2] == Version&0xff
}

// A Config may serve many connections, and must not change once it does.
type Config struct {
	// Sign and Encrypt are this side's two certificates, which should have passed CheckPair. A client may have none.
	Sign, Encrypt Certificate

	// RootCAs are those that a client trusts, or nil for the system's.
	RootCAs *smx509.CertPool
	// ServerName is the name or address that the server's signing certificate must have. A client needs it.
	ServerName string

	// ClientAuth says whether a server asks for certificates, and whether it verifies them against ClientCAs.
	// Their key usages and subjects, and the client's signature, are checked in any case.
	ClientAuth tls.ClientAuthType
	ClientCAs  *smx509.CertPool

	// VerifyConnection may refuse a peer that has passed the other checks, with or without certificates.
	VerifyConnection func(ConnectionState) error

	// CipherSuites are in order of preference. The default is the two GCM suites, ECDHE first.
	// A side whose keys cannot serve ECDHE leaves it out.
	CipherSuites []Suite
	// NextProtos are the protocols for ALPN, in order of preference.
	NextProtos []string

	// Dialect is for a client. A server takes every dialect.
	Dialect Dialect

	// Rand and Time are crypto/rand and time.Now, unless a test sets them.
	Rand io.Reader
	Time func() time.Time
}

// A Dialect settles what servers disagree on. The zero value suits Tongsuo, and GmSSL needs the first three.
type Dialect struct {
	// SignTranscript has CertificateVerify sign the handshake's messages, and not their SM3.
	SignTranscript bool
	// PrefixECDHE puts a 2-byte length before the client's ECDHE parameters.
	PrefixECDHE bool
	// OneCertificate leaves out the client's encryption certificate under the ECC suites, which make no use of it.
	OneCertificate bool
	// NoExtensions sends neither the server's name nor ALPN, which older devices refuse.
	NoExtensions bool
}

// A ConnectionState is what a handshake has settled.
type ConnectionState struct {
	HandshakeComplete  bool
	CipherSuite        Suite
	NegotiatedProtocol string
	ServerName         string

	// PeerSign is the certificate whose key the peer has proved to hold. It is nil for a client that sent none.
	PeerSign *smx509.Certificate
	// PeerEncrypt names the same subject. Under an ECC suite a client need not send it, or prove that it has its key.
	PeerEncrypt *smx509.Certificate
	// PeerIntermediates are the other certificates that the peer sent, unverified.
	PeerIntermediates []*smx509.Certificate
	// VerifiedChains lead from PeerSign to a trusted CA, and VerifiedEncryptChains from PeerEncrypt.
	VerifiedChains, VerifiedEncryptChains [][]*smx509.Certificate
}

func (c *Config) rand() io.Reader { return cmp.Or(c.Rand, rand.Reader) }

func (c *Config) now() time.Time {
	if c.Time == nil {
		return time.Now()
	}
	return c.Time()
}
