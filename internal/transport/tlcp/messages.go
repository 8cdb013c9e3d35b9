package tlcp

import (
	"fmt"
	"slices"

	"github.com/emmansun/gmsm/ecdh"
	"golang.org/x/crypto/cryptobyte"
)

type messageType uint8

const (
	typeClientHello        messageType = 1
	typeServerHello        messageType = 2
	typeCertificate        messageType = 11
	typeServerKeyExchange  messageType = 12
	typeCertificateRequest messageType = 13
	typeServerHelloDone    messageType = 14
	typeCertificateVerify  messageType = 15
	typeClientKeyExchange  messageType = 16
	typeFinished           messageType = 20
)

var messageNames = map[messageType]string{
	typeClientHello: "ClientHello", typeServerHello: "ServerHello", typeCertificate: "Certificate",
	typeServerKeyExchange: "ServerKeyExchange", typeCertificateRequest: "CertificateRequest", typeServerHelloDone: "ServerHelloDone",
	typeCertificateVerify: "CertificateVerify", typeClientKeyExchange: "ClientKeyExchange", typeFinished: "Finished",
}

func (t messageType) String() string {
	if name, ok := messageNames[t]; ok {
		return name
	}
	return fmt.Sprintf("message of type %d", uint8(t))
}

const (
	randomSize   = 32
	maxSessionID = 32

	extensionServerName    = 0
	extensionALPN          = 16
	extensionRenegotiation = 0xff01
	// suiteRenegotiation stands for that extension in a list of suites (RFC 5746).
	suiteRenegotiation Suite = 0x00ff

	namedCurve = 3
	curveSM2   = 41
	ecdsaSign  = 64 // the type of an SM2 certificate, in a CertificateRequest
)

type (
	builder = cryptobyte.Builder
	reader  = cryptobyte.String
)

func raw(data []byte) func(*builder) { return func(b *builder) { b.AddBytes(data) } }

// A hello is a ClientHello or a ServerHello, which has one suite and at most one protocol.
type hello struct {
	version    uint16
	random     []byte
	suites     []Suite
	compresses bool // it does not allow for no compression
	serverName string
	protocols  []string
	// renegotiationInfo promises that this is a first handshake. OpenSSL's heirs refuse a server that does not say so.
	renegotiationInfo bool
	extensions        map[uint16]bool // all that were read
}

func (m *hello) write(b *builder, kind messageType) {
	b.AddUint16(Version)
	b.AddBytes(m.random)
	b.AddUint8(0) // no session to resume
	if kind == typeServerHello {
		b.AddUint16(uint16(m.suites[0]))
	} else {
		b.AddUint16LengthPrefixed(func(b *builder) {
			for _, s := range m.suites {
				b.AddUint16(uint16(s))
			}
		})
		b.AddUint8(1)
	}
	b.AddUint8(0) // no compression
	if m.serverName != "" || len(m.protocols) > 0 || m.renegotiationInfo {
		b.AddUint16LengthPrefixed(m.writeExtensions)
	}
}

func (m *hello) writeExtensions(b *builder) {
	addList := func(extension uint16, entries func(*builder)) {
		b.AddUint16(extension)
		b.AddUint16LengthPrefixed(func(b *builder) { b.AddUint16LengthPrefixed(entries) })
	}
	if m.serverName != "" {
		addList(extensionServerName, func(b *builder) {
			b.AddUint8(0) // a host name
			b.AddUint16LengthPrefixed(raw([]byte(m.serverName)))
		})
	}
	if len(m.protocols) > 0 {
		addList(extensionALPN, func(b *builder) {
			for _, protocol := range m.protocols {
				b.AddUint8LengthPrefixed(raw([]byte(protocol)))
			}
		})
	}
	if m.renegotiationInfo {
		b.AddUint16(extensionRenegotiation)
		b.AddUint16LengthPrefixed(raw([]byte{0}))
	}
}

func (m *hello) read(r *reader, kind messageType) bool {
	var session, suites, compressions, extensions reader
	if !r.ReadUint16(&m.version) || !r.ReadBytes(&m.random, randomSize) || !r.ReadUint8LengthPrefixed(&session) || len(session) > maxSessionID {
		return false
	}
	if kind == typeServerHello {
		if !r.ReadBytes((*[]byte)(&suites), 2) || !r.ReadBytes((*[]byte)(&compressions), 1) {
			return false
		}
	} else if !r.ReadUint16LengthPrefixed(&suites) || !r.ReadUint8LengthPrefixed(&compressions) {
		return false
	}
	for s := uint16(0); suites.ReadUint16(&s); {
		if Suite(s) == suiteRenegotiation && kind == typeClientHello {
			m.renegotiationInfo = true
		} else {
			m.suites = append(m.suites, Suite(s))
		}
	}
	m.compresses = !slices.Contains(compressions, 0)
	return suites.Empty() && (r.Empty() || r.ReadUint16LengthPrefixed(&extensions) && m.readExtensions(extensions))
}

func (m *hello) readExtensions(r reader) bool {
	m.extensions = map[uint16]bool{}
	for !r.Empty() {
		var extension uint16
		var data reader
		if !r.ReadUint16(&extension) || !r.ReadUint16LengthPrefixed(&data) || m.extensions[extension] || !m.readExtension(extension, data) {
			return false
		}
		m.extensions[extension] = true
	}
	return true
}

func (m *hello) readExtension(extension uint16, r reader) bool {
	var list, entry reader
	switch extension {
	case extensionServerName:
		if r.Empty() { // a server's acknowledgement
			return true
		}
		ok := r.ReadUint16LengthPrefixed(&list) && list.Skip(1) && list.ReadUint16LengthPrefixed(&entry) && r.Empty()
		m.serverName = string(entry)
		return ok
	case extensionALPN:
		if !r.ReadUint16LengthPrefixed(&list) || list.Empty() {
			return false
		}
		for !list.Empty() {
			if !list.ReadUint8LengthPrefixed(&entry) || entry.Empty() {
				return false
			}
			m.protocols = append(m.protocols, string(entry))
		}
		return r.Empty()
	case extensionRenegotiation:
		m.renegotiationInfo = true
		return string(r) == "\x00"
	}
	return true
}

// A certificateList holds certificates in DER.
type certificateList [][]byte

func (l certificateList) write(b *builder) {
	b.AddUint24LengthPrefixed(func(b *builder) {
		for _, der := range l {
			b.AddUint24LengthPrefixed(raw(der))
		}
	})
}

func (l *certificateList) read(r *reader) bool {
	var list, der reader
	if !r.ReadUint24LengthPrefixed(&list) {
		return false
	}
	for !list.Empty() {
		if !list.ReadUint24LengthPrefixed(&der) {
			return false
		}
		*l = append(*l, der)
	}
	return true
}

// An opaque is a signature or a ciphertext, after a 2-byte length.
type opaque []byte

func (o opaque) write(b *builder)     { b.AddUint16LengthPrefixed(raw(o)) }
func (o *opaque) read(r *reader) bool { return r.ReadUint16LengthPrefixed((*reader)(o)) }

// ecdheParams are a curve's type and name, and then an ephemeral point after its length.
type ecdheParams []byte

const ecdheParamsSize = 4 + pointSize

func paramsOf(key *ecdh.PrivateKey) ecdheParams {
	return append([]byte{namedCurve, 0, curveSM2, pointSize}, key.PublicKey().Bytes()...)
}

func (p *ecdheParams) read(r *reader) bool {
	return r.ReadBytes((*[]byte)(p), ecdheParamsSize) && (*p)[0] == namedCurve && (*p)[3] == pointSize
}

// point ignores the curve's name, for which the standard gives no number. The point must be on SM2's.
func (p ecdheParams) point() (*ecdh.PublicKey, error) {
	point, err := ecdh.P256().NewPublicKey(p[4:])
	if err != nil {
		return nil, refuse(alertIllegalParameter, "the peer's ephemeral key is not a point on the SM2 curve")
	}
	return point, nil
}
