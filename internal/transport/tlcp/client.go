package tlcp

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/emmansun/gmsm/ecdh"
	"github.com/emmansun/gmsm/sm2"
	"github.com/emmansun/gmsm/smx509"
)

func (h *handshake) asClient() error {
	offer, err := h.sendClientHello()
	if err != nil {
		return err
	}
	if err := h.receiveServerHello(offer); err != nil {
		return err
	}
	serverParams, err := h.authenticateServer()
	if err != nil {
		return err
	}
	asked, err := h.receiveRequest()
	if err != nil {
		return err
	}

	if asked {
		h.send(typeCertificate, h.config.certificates(h.state.CipherSuite.ecdhe() || !h.config.Dialect.OneCertificate).write)
	}
	premaster, err := h.sendClientKeyExchange(serverParams)
	if err != nil {
		return err
	}
	if asked && h.config.hasPair() {
		if err := h.sendCertificateVerify(); err != nil {
			return err
		}
	}
	ours, theirs := h.deriveKeys(premaster)
	if err := h.sendFinished(clientFinished, ours); err != nil {
		return err
	}
	err = h.receiveFinished(serverFinished, theirs)
	if err != nil && asked && !h.config.hasPair() {
		return fmt.Errorf("the server asked for a client certificate, and we have none: %w", err)
	}
	return err
}

func (h *handshake) sendClientHello() (offer *hello, err error) {
	c := h.config
	offer = &hello{suites: c.suites(c.hasPair() && c.agreer() != nil)}
	if c.ServerName == "" {
		return nil, errors.New("a client needs the server's name")
	} else if len(offer.suites) == 0 {
		return nil, errors.New("no listed suite can be used: ECDHE needs a client's certificates, with an encryption key that can agree on keys")
	}
	if !c.Dialect.NoExtensions {
		offer.protocols = c.NextProtos
		if _, err := netip.ParseAddr(strings.Trim(c.ServerName, "[]")); err != nil {
			offer.serverName = strings.TrimSuffix(c.ServerName, ".")
		}
	}
	if offer.random, err = h.newRandom(); err != nil {
		return nil, err
	}
	h.clientRandom, h.state.ServerName = offer.random, c.ServerName
	h.send(typeClientHello, func(b *builder) { offer.write(b, typeClientHello) })
	return offer, h.flush()
}

func (h *handshake) receiveServerHello(offer *hello) error {
	answer, err := h.receiveHello(typeServerHello)
	if errors.Is(err, alertHandshakeFailure) {
		return fmt.Errorf("probably no common suite, as we offered only %v: %w", offer.suites, err)
	} else if err != nil {
		return err
	}
	h.serverRandom, h.state.CipherSuite = answer.random, answer.suites[0]
	if !slices.Contains(offer.suites, h.state.CipherSuite) {
		return refuse(alertIllegalParameter, "the server chose the suite %v, which we did not offer", h.state.CipherSuite)
	}
	for extension := range answer.extensions {
		if extension != extensionServerName && extension != extensionALPN && extension != extensionRenegotiation {
			return refuse(alertUnsupportedExtension, "the server sent the extension %d, which we did not offer", extension)
		}
	}
	if len(answer.protocols) > 0 {
		if h.state.NegotiatedProtocol = answer.protocols[0]; len(answer.protocols) > 1 || !slices.Contains(offer.protocols, answer.protocols[0]) {
			return refuse(alertIllegalParameter, "the server chose an application protocol that we did not offer")
		}
	}
	return nil
}

// authenticateServer takes its Certificate and ServerKeyExchange. There are parameters only under ECDHE.
func (h *handshake) authenticateServer() (params ecdheParams, err error) {
	var list certificateList
	if err := h.receive(typeCertificate, list.read); err != nil {
		return nil, err
	}
	if err := h.state.takeCertificates(list, true); err != nil {
		return nil, err
	}
	if err := h.state.verifyChains(smx509.VerifyOptions{Roots: h.config.RootCAs, DNSName: h.config.ServerName, CurrentTime: h.config.now()}); err != nil {
		return nil, err
	}
	var signature opaque
	if err := h.receive(typeServerKeyExchange, func(r *reader) bool {
		return (!h.state.CipherSuite.ecdhe() || params.read(r)) && signature.read(r)
	}); err != nil {
		return nil, err
	}
	if err := verifySignature(keyOf(h.state.PeerSign), signature, h.keyExchangeInput(params, h.state.PeerEncrypt.Raw)); err != nil {
		return nil, err
	}
	return params, h.verifyConnection()
}

// receiveRequest takes the rest of the server's flight. We have one pair at most, so which CAs it names is of no use.
func (h *handshake) receiveRequest() (asked bool, err error) {
	if asked, err = h.comes(typeCertificateRequest); asked {
		var types, authorities reader
		err = h.receive(typeCertificateRequest, func(r *reader) bool {
			return r.ReadUint8LengthPrefixed(&types) && r.ReadUint16LengthPrefixed(&authorities)
		})
	}
	if err != nil {
		return false, err
	} else if !asked && h.state.CipherSuite.ecdhe() {
		return false, refuse(alertUnexpectedMessage, "the server chose %v, but did not ask for the client certificates that it needs", h.state.CipherSuite)
	}
	return asked, h.receive(typeServerHelloDone, func(*reader) bool { return true })
}

func (h *handshake) sendClientKeyExchange(serverParams ecdheParams) (premaster []byte, err error) {
	c, serverKey := h.config, keyOf(h.state.PeerEncrypt)
	if !h.state.CipherSuite.ecdhe() {
		if premaster, err = c.newPremaster(); err != nil {
			return nil, err
		}
		ciphertext, err := sm2.EncryptASN1(c.rand(), serverKey, premaster)
		h.send(typeClientKeyExchange, opaque(ciphertext).write)
		return premaster, err
	}
	serverPoint, err := serverParams.point()
	if err != nil {
		return nil, err
	}
	ephemeral, err := ecdh.P256().GenerateKey(c.rand())
	if err != nil {
		return nil, err
	}
	if params := paramsOf(ephemeral); c.Dialect.PrefixECDHE {
		h.send(typeClientKeyExchange, opaque(params).write)
	} else {
		h.send(typeClientKeyExchange, raw(params))
	}
	return c.agree(true, ephemeral, serverKey, serverPoint)
}

func (h *handshake) sendCertificateVerify() error {
	message := h.transcript
	if !h.config.Dialect.SignTranscript {
		message = digest(message)
	}
	signature, err := h.config.sign(message)
	h.send(typeCertificateVerify, opaque(signature).write)
	return err
}
