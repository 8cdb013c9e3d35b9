package secure

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"

	"github.com/qifeng-gateway/qifeng/internal/transport/tlcp"
)

// ErrPlain is what Accept fails with when the client began no handshake. It can still be answered in the clear.
var ErrPlain = errors.New("the client began no handshake")

const (
	handshakeRecord = 22
	// wrongVersion is TLS's fatal alert protocol_version. Its own version tells a TLCP client what the port speaks.
	wrongVersion = "\x15\x03\x01\x00\x02\x02\x46"
)

// A Server is what a listener shows and asks for. It does not speak a protocol whose config is nil.
type Server struct {
	TLS  *tls.Config
	TLCP *tlcp.Config
	// OnlyHTTP1 has it agree to no other protocol by ALPN.
	OnlyHTTP1 bool
}

func (s Server) agreesTo(alpn []string) []string {
	if s.OnlyHTTP1 {
		return []string{"http/1.1"}
	}
	return alpn
}

// An Acceptor makes the handshakes of one listener.
type Acceptor struct {
	current func() Server
	alpn    []string
	tls     *tls.Config // keeps the keys of session tickets across reloads
}

// NewAcceptor returns an Acceptor that asks current for each handshake, and agrees to the first of alpn that the client offers.
func NewAcceptor(current func() Server, alpn ...string) *Acceptor {
	return &Acceptor{current: current, alpn: alpn, tls: &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		server := current()
		config := server.TLS.Clone()
		if config == nil {
			return nil, errors.New("a reload has just turned TLS off")
		}
		config.NextProtos = server.agreesTo(alpn)
		return config, nil
	}}}
}

// Accept makes the server's handshake within conn's deadlines, in the protocol of the client's first record.
// If it fails, conn stays open, and the State has only that protocol.
func (a *Acceptor) Accept(conn net.Conn) (net.Conn, State, error) {
	first := make([]byte, tlcp.SniffLen)
	if _, err := io.ReadFull(conn, first); err != nil {
		return nil, State{Protocol: TLS}, err
	}
	conn = &sniffed{conn, first}
	switch server, isTLCP := a.current(), tlcp.Sniff(first); {
	case first[0] != handshakeRecord:
		return nil, State{Protocol: TLS}, ErrPlain
	case isTLCP && server.TLCP == nil:
		return turnAway(conn, TLCP, TLS)
	case isTLCP:
		config := *server.TLCP
		config.NextProtos = server.agreesTo(a.alpn)
		secured := tlcp.Server(conn, &config)
		if err := secured.Handshake(); err != nil {
			return nil, State{Protocol: TLCP}, err
		}
		return secured, tlcpState(secured.ConnectionState()), nil
	case server.TLS == nil:
		return turnAway(conn, TLS, TLCP)
	}
	secured := tls.Server(conn, a.tls)
	if err := secured.Handshake(); err != nil {
		return nil, State{Protocol: TLS}, err
	}
	return secured, tlsState(secured.ConnectionState()), nil
}

func turnAway(conn net.Conn, theirs, ours Protocol) (net.Conn, State, error) {
	_, _ = io.WriteString(conn, wrongVersion)
	return nil, State{Protocol: theirs}, fmt.Errorf("the client speaks %s, and this port only %s", theirs, ours)
}

// A sniffed connection gives back the bytes that were read from it.
type sniffed struct {
	net.Conn
	first []byte
}

func (s *sniffed) Read(p []byte) (int, error) {
	if len(s.first) == 0 {
		return s.Conn.Read(p)
	}
	n := copy(p, s.first)
	s.first = s.first[n:]
	return n, nil
}
