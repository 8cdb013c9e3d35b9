package secure

import (
	"crypto/tls"
	"errors"
	"net"
)

// ErrPlain is what Accept fails with when the client began no handshake. It can still be answered in the clear.
var ErrPlain = errors.New("the client began no handshake")

// A Server is what a listener shows and asks for.
type Server struct {
	TLS *tls.Config
}

// An Acceptor makes the handshakes of one listener.
type Acceptor struct {
	tls *tls.Config // keeps the keys of session tickets across reloads
}

// NewAcceptor returns an Acceptor that asks current for each handshake, and agrees to the first of alpn that the client offers.
func NewAcceptor(current func() Server, alpn ...string) *Acceptor {
	return &Acceptor{tls: &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		config := current().TLS.Clone()
		config.NextProtos = alpn
		return config, nil
	}}}
}

// Accept makes the server's handshake within conn's deadlines. It leaves conn open if it fails.
func (a *Acceptor) Accept(conn net.Conn) (net.Conn, State, error) {
	secured := tls.Server(conn, a.tls)
	if err := secured.Handshake(); err != nil {
		if plain, ok := errors.AsType[tls.RecordHeaderError](err); ok && plain.Conn != nil {
			err = ErrPlain
		}
		return nil, State{Protocol: TLS}, err
	}
	return secured, tlsState(secured.ConnectionState()), nil
}
