package tlcp

import (
	"crypto/tls"
	"errors"
	"fmt"
	"slices"

	"github.com/emmansun/gmsm/ecdh"
	"github.com/emmansun/gmsm/smx509"
)

func (h *handshake) asServer() error {
	offer, err := h.receiveHello(typeClientHello)
	if err != nil {
		return err
	}
	if err := h.sendServerHello(offer); err != nil {
		return err
	}
	h.send(typeCertificate, h.config.certificates(true).write)
	ephemeral, err := h.sendServerKeyExchange()
	if err != nil {
		return err
	}
	asks := h.config.ClientAuth != tls.NoClientCert
	if asks {
		h.send(typeCertificateRequest, h.writeRequest)
	}
	h.send(typeServerHelloDone, raw(nil))
	if err := h.flush(); err != nil {
		return err
	}

	if asks {
		if err := h.receiveClientCertificates(); err != nil {
			return err
		}
	}
	exchange, err := h.receiveClientKeyExchange()
	if err != nil {
		return err
	}
	if err := h.authenticateClient(); err != nil { // first, so that a client that is refused costs no use of the encryption key
		return err
	}
	premaster, unsound, err := h.premasterFrom(exchange, ephemeral)
	if err != nil {
		return err
	}
	theirs, ours := h.deriveKeys(premaster)
	if err := h.receiveFinished(clientFinished, theirs); err != nil {
		return h.explainWrongKeys(err, unsound)
	}
	return h.sendFinished(serverFinished, ours)
}

func (c *Config) requiresCertificate() bool {
	return c.ClientAuth == tls.RequireAnyClientCert || c.ClientAuth == tls.RequireAndVerifyClientCert
}

func (h *handshake) sendServerHello(offer *hello) (err error) {
	c := h.config
	if !c.hasPair() {
		return refuse(alertInternalError, "a server needs a signing and an encryption certificate")
	}
	if h.state.CipherSuite, err = c.chooseSuite(offer.suites); err != nil {
		return err
	}
	answer := &hello{suites: []Suite{h.state.CipherSuite}, renegotiationInfo: offer.renegotiationInfo}
	if protocol, ok := firstCommon(c.NextProtos, offer.protocols); ok {
		h.state.NegotiatedProtocol, answer.protocols = protocol, []string{protocol}
	} else if len(c.NextProtos) > 0 && len(offer.protocols) > 0 {
		return refuse(alertNoApplicationProtocol, "the client offered none of the application protocols %q", c.NextProtos)
	}
	if answer.random, err = h.newRandom(); err != nil {
		return err
	}
	h.clientRandom, h.serverRandom, h.state.ServerName = offer.random, answer.random, offer.serverName
	h.send(typeServerHello, func(b *builder) { answer.write(b, typeServerHello) })
	return nil
}

// chooseSuite follows our order, unless certificates are optional. Then it follows the
// client's, since some offer ECDHE, after ECC, although they have no certificates for it.
func (c *Config) chooseSuite(offered []Suite) (Suite, error) {
	const mostShown = 16
	ours, hint := c.suites(true), ""
	if c.ClientAuth == tls.NoClientCert {
		ours, hint = c.suites(false), "; ECDHE needs client certificates, for which we do not ask"
	} else if c.agreer() == nil {
		ours, hint = c.suites(false), "; ECDHE needs an encryption key that can agree on keys, which ours cannot"
	}
	preferred, other := offered, ours
	if c.requiresCertificate() {
		preferred, other = ours, offered
	}
	if suite, ok := firstCommon(preferred, other); ok {
		return suite, nil
	} else if !slices.ContainsFunc(offered, Suite.ecdhe) {
		hint = ""
	}
	return 0, refuse(alertHandshakeFailure, "no common suite: the client offered %v, and we have %v%s", offered[:min(len(offered), mostShown)], ours, hint)
}

func firstCommon[T comparable](preferred, other []T) (common T, ok bool) {
	for _, candidate := range preferred {
		if slices.Contains(other, candidate) {
			return candidate, true
		}
	}
	return common, false
}

// sendServerKeyExchange returns a key only under ECDHE.
func (h *handshake) sendServerKeyExchange() (ephemeral *ecdh.PrivateKey, err error) {
	var params ecdheParams
	if h.state.CipherSuite.ecdhe() {
		if ephemeral, err = ecdh.P256().GenerateKey(h.config.rand()); err != nil {
			return nil, err
		}
		params = paramsOf(ephemeral)
	}
	signature, err := h.config.sign(h.keyExchangeInput(params, h.config.Encrypt.Chain[0].Raw))
	h.send(typeServerKeyExchange, func(b *builder) {
		b.AddBytes(params)
		opaque(signature).write(b)
	})
	return ephemeral, err
}

func (h *handshake) writeRequest(b *builder) {
	b.AddUint8LengthPrefixed(raw([]byte{ecdsaSign}))
	b.AddUint16LengthPrefixed(func(b *builder) {
		if h.config.ClientCAs != nil {
			for _, subject := range h.config.ClientCAs.Subjects() { //nolint:staticcheck // it is deprecated for the system's pool only
				opaque(subject).write(b)
			}
		}
	})
}

func (h *handshake) receiveClientCertificates() error {
	c, ecdhe := h.config, h.state.CipherSuite.ecdhe()
	var list certificateList
	if err := h.receive(typeCertificate, list.read); err != nil {
		return err
	} else if len(list) == 0 && !ecdhe && !c.requiresCertificate() {
		return nil
	}
	if err := h.state.takeCertificates(list, ecdhe); err != nil || c.ClientAuth < tls.VerifyClientCertIfGiven {
		return err
	} else if c.ClientCAs == nil { // which smx509 would take for the system's
		return refuse(alertInternalError, "there are no CAs to verify a client's certificates against")
	}
	return h.state.verifyChains(smx509.VerifyOptions{Roots: c.ClientCAs, CurrentTime: c.now(), KeyUsages: []smx509.ExtKeyUsage{smx509.ExtKeyUsageClientAuth}})
}

// receiveClientKeyExchange returns a ciphertext, or ECDHE parameters, which may come with or without a length.
func (h *handshake) receiveClientKeyExchange() (exchange opaque, err error) {
	err = h.receive(typeClientKeyExchange, func(r *reader) bool {
		if !h.state.CipherSuite.ecdhe() {
			return exchange.read(r)
		}
		var length uint16
		if len(*r) != ecdheParamsSize && (!r.ReadUint16(&length) || length != ecdheParamsSize) {
			return false
		}
		return (*ecdheParams)(&exchange).read(r)
	})
	return exchange, err
}

// authenticateClient takes a signature over the transcript's SM3, or over the transcript, which is never as short.
func (h *handshake) authenticateClient() error {
	if h.state.PeerSign != nil {
		var signature opaque
		signed := h.transcript
		if err := h.receive(typeCertificateVerify, signature.read); err != nil {
			return err
		}
		if err := verifySignature(keyOf(h.state.PeerSign), signature, digest(signed), signed); err != nil {
			return err
		}
	}
	return h.verifyConnection()
}

// premasterFrom gives a random secret for a ciphertext that is unsound, and says why apart from its error.
func (h *handshake) premasterFrom(exchange opaque, ephemeral *ecdh.PrivateKey) (premaster []byte, unsound, err error) {
	if h.state.CipherSuite.ecdhe() {
		point, err := ecdheParams(exchange).point()
		if err == nil {
			premaster, err = h.config.agree(false, ephemeral, keyOf(h.state.PeerEncrypt), point)
		}
		return premaster, nil, err
	}
	if premaster, err = h.config.newPremaster(); err != nil {
		return nil, nil, err
	}
	return premaster, h.config.decryptPremaster(premaster, exchange), nil
}

// explainWrongKeys adds the likely cause for the log. The alert stays as it is.
func (h *handshake) explainWrongKeys(err, unsound error) error {
	if unsound != nil {
		return fmt.Errorf("%w; %w", err, unsound)
	} else if r, ok := errors.AsType[*refusal](err); ok && r.alert == alertBadRecordMAC && h.state.CipherSuite.ecdhe() {
		return fmt.Errorf("%w; the client agreed on keys with another key than its encryption certificate's, or under another SM2 ID than %s", err, defaultID)
	}
	return err
}
