package peer

import (
	"crypto/tls"
	"errors"
	"fmt"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/transport/secure"
	"github.com/qifeng-gateway/qifeng/internal/transport/tlcp"
)

// Server returns the listener's configs. A handshake proves that the peer holds its key. Whose that is, is decided here.
//
// A terminator gets no HTTP/2. It would put many partners on one connection, whose limits any of its clients could use up.
func (s Settings) Server() secure.Server {
	return secure.Server{TLS: s.TLS(), TLCP: s.tlcp(), OnlyHTTP1: s.Terminator != nil}
}

// TLS returns the listener's config, or nil.
func (s Settings) TLS() *tls.Config {
	if s.Certificate == nil {
		return nil
	}
	return &tls.Config{
		Certificates: []tls.Certificate{*s.Certificate}, ClientAuth: s.clientAuth(),
		VerifyConnection: func(state tls.ConnectionState) error {
			if len(state.PeerCertificates) == 0 {
				return s.admit(nil)
			}
			return s.admit(state.PeerCertificates[0].Raw)
		},
	}
}

func (s Settings) tlcp() *tlcp.Config {
	if s.TLCP == nil {
		return nil
	}
	config := *s.TLCP
	config.ClientAuth = s.clientAuth()
	config.VerifyConnection = func(state tlcp.ConnectionState) error {
		if state.PeerSign == nil {
			return s.admit(nil)
		} else if err := s.admit(state.PeerSign.Raw); err != nil || state.PeerEncrypt == nil || s.Terminator != nil {
			return err
		}
		if _, err := s.Clients.verifyFor(encryption, state.PeerEncrypt.Raw, time.Now()); unlessStale(err) != nil {
			return fmt.Errorf("its encryption certificate: %w", err)
		}
		return nil
	}
	return &config
}

func (s Settings) clientAuth() tls.ClientAuthType {
	switch {
	case s.Terminator != nil && len(s.Terminator.Certificates) == 0, s.Terminator == nil && s.Clients == nil:
		return tls.NoClientCert
	case s.Terminator == nil && s.Optional:
		return tls.RequestClientCert
	}
	return tls.RequireAnyClientCert
}

// admit takes the certificate that signed a handshake, or nil.
func (s Settings) admit(certificate []byte) error {
	if s.clientAuth() == tls.NoClientCert {
		return nil
	} else if s.Terminator != nil {
		return s.Terminator.checkCertificate(certificate)
	}
	_, err := s.client(certificate)
	return unlessStale(err)
}

// unlessStale passes over a stale CRL, which is our fault. Peer refuses it, where the client can be told so.
func unlessStale(err error) error {
	if errors.Is(err, ErrStaleCRL) {
		return nil
	}
	return err
}
