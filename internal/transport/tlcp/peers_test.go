package tlcp

import (
	"bytes"
	"encoding/asn1"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/emmansun/gmsm/pkcs"
	"github.com/emmansun/gmsm/pkcs8"
	"github.com/emmansun/gmsm/smx509"
)

// A meeting is one handshake with another implementation, and an echo.
type meeting struct {
	weServe bool
	suite   Suite
	mutual  bool
}

func meetings() (all []meeting) {
	for _, weServe := range []bool{false, true} {
		for _, suite := range allSuites {
			if all = append(all, meeting{weServe, suite, true}); !suite.ecdhe() {
				all = append(all, meeting{weServe, suite, false})
			}
		}
	}
	return all
}

func (m meeting) String() string {
	return fmt.Sprintf("%s-%v-%s", map[bool]string{false: "server", true: "client"}[m.weServe], m.suite, map[bool]string{false: "anonymous", true: "mutual"}[m.mutual])
}

// A peer is another implementation's command.
type peer struct {
	name      string
	dialect   Dialect
	most      int // that its server can echo from one record
	arguments func(m meeting, port string) string
}

var peers = []peer{
	{"tongsuo", Dialect{}, maxPlaintext, func(m meeting, port string) string {
		suite := strings.NewReplacer("_SM4", "-SM2-SM4", "_", "-").Replace(m.suite.String())
		common := " -ntls -enable_ntls -quiet -alpn h2 -CAfile root.pem -verify_return_error -cipher " + suite
		pair := " -sign_cert sign.pem -sign_key sign.key -enc_cert encrypt.pem -enc_key encrypt.key"
		switch {
		case m.weServe && m.mutual:
			common += pair
			fallthrough
		case m.weServe:
			return "s_client -servername localhost -verify_hostname localhost -connect 127.0.0.1:" + port + common
		case m.mutual:
			common += " -Verify 3"
		}
		return "s_server -rev -accept 127.0.0.1:" + port + common + pair
	}},
	{"gmssl", Dialect{SignTranscript: true, PrefixECDHE: true, OneCertificate: true}, 1600, func(m meeting, port string) string {
		common := " -alpn h2 -cacert root.pem -port " + port + " -cipher_suite TLS_" + m.suite.String()
		pair := " -cert both.pem -key both.key -pass secret"
		switch {
		case m.weServe && m.mutual && !m.suite.ecdhe():
			pair = " -cert chain.pem -key both.key -pass secret" // it then has no use for an encryption certificate
			fallthrough
		case m.weServe && m.mutual:
			common += pair
			fallthrough
		case m.weServe:
			return "tlcp_client -in text -host 127.0.0.1 -server_name localhost" + common
		case m.mutual:
			common += " -cert_request"
		}
		return "tlcp_server" + common + pair
	}},
}

// TestOtherImplementations replays what they said, and requires that we answer byte for byte as we did. With QIFENG_TONGSUO
// or QIFENG_GMSSL set to a binary, it runs that instead, and with QIFENG_RECORD=1 too, it writes the transcripts anew.
func TestOtherImplementations(t *testing.T) {
	t.Parallel()
	for _, p := range peers {
		for _, m := range meetings() {
			t.Run(p.name+"/"+m.String(), func(t *testing.T) {
				path := filepath.Join("testdata", p.name, m.String()+".pem")
				switch binary := os.Getenv("QIFENG_" + strings.ToUpper(p.name)); {
				case binary == "":
					sent, rest := pem.Decode(must(os.ReadFile(path)))
					received, _ := pem.Decode(rest)
					wire := playing(received.Bytes)
					if m.converse(t, p, wire, line); !bytes.Equal(wire.sent, sent.Bytes) {
						t.Error("we did not send what the peer accepted")
					}
				case os.Getenv("QIFENG_RECORD") == "":
					m.live(t, p, binary, strings.Repeat(line, 1000))
				default:
					wire := m.live(t, p, binary, line)
					save(t, path, &pem.Block{Type: "SENT", Bytes: wire.sent}, &pem.Block{Type: "RECEIVED", Bytes: wire.received})
				}
			})
		}
	}
}

// line reads the same backwards, which is how Tongsuo's server echoes.
const line = "0123456789abcdefghijihgfedcba9876543210\n"

// converse is our part: as a client we send the text and await it, and as a server the reverse.
func (m meeting) converse(t *testing.T, p peer, wire net.Conn, text string) {
	client, server := configs(m.suite)
	client.Dialect, client.NextProtos, server.NextProtos = p.dialect, []string{"h2"}, []string{"h2"}
	if !m.mutual {
		withoutCertificates(client, server)
	}
	us, asServer := sides(client, server)
	if m.weServe {
		us = asServer
	}
	conn := us.open(wire)
	if !m.weServe {
		for part := range slices.Chunk([]byte(text), p.most) {
			_, _ = conn.Write(part) // the read fails too
		}
	}
	if expect(t, conn, text); m.weServe {
		_, _ = io.WriteString(conn, text)
	}
	state := conn.ConnectionState()
	if authenticated := len(state.VerifiedChains) > 0; state.CipherSuite != m.suite || state.NegotiatedProtocol != "h2" || authenticated != (m.mutual || !m.weServe) {
		t.Errorf("got %v, the protocol %q and %d chains", state.CipherSuite, state.NegotiatedProtocol, len(state.VerifiedChains))
	}
	if err := conn.CloseWrite(); err != nil {
		t.Error(err)
	}
}

func expect(t *testing.T, r io.Reader, text string) {
	t.Helper()
	got := make([]byte, len(text))
	if n, err := io.ReadFull(r, got); string(got) != text {
		t.Fatalf("got %d bytes that are not the text, and %v", n, err)
	}
}

func (m meeting) live(t *testing.T, p peer, binary, text string) *tape {
	listener := must(net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	defer func() { _ = listener.Close() }()
	address, deadline := listener.Addr().String(), time.Now().Add(10*time.Second)
	_, port, _ := net.SplitHostPort(address)
	command := exec.CommandContext(t.Context(), binary, strings.Fields(p.arguments(m, port))...)
	var complaints bytes.Buffer
	command.Dir, command.Stderr = t.TempDir(), &complaints
	input, output := must(command.StdinPipe()), must(command.StdoutPipe())
	if m.weServe {
		writeFiles(t, command.Dir, clientSign, clientEncrypt)
		_ = os.WriteFile(filepath.Join(command.Dir, "text"), []byte(text), 0o600) // for GmSSL; Tongsuo reads its input
	} else {
		writeFiles(t, command.Dir, serverSign, serverEncrypt)
		_ = listener.Close()
	}
	if err := command.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if _ = command.Wait(); t.Failed() {
			t.Logf("%v\n%s", command, &complaints)
		}
	})

	var conn net.Conn
	var err error
	if _ = listener.SetDeadline(deadline); m.weServe {
		go func() { _, _ = io.WriteString(input, text) }()
		conn, err = listener.Accept()
	} else {
		for conn, err = net.Dial("tcp", address); err != nil && time.Now().Before(deadline); conn, err = net.Dial("tcp", address) {
			time.Sleep(20 * time.Millisecond)
		}
	}
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = conn.Close() }()
	_ = conn.SetDeadline(deadline)
	wire := recording(conn)
	if m.converse(t, p, wire, text); m.weServe {
		expect(t, output, text)
	}
	return wire
}

type algorithm[Parameters any] struct {
	ID         asn1.ObjectIdentifier
	Parameters Parameters
}

// A lockedKey is PKCS#8 under PBES2, without the NULL after the PRF's name, which gmsm writes and GmSSL refuses.
type lockedKey struct {
	Scheme algorithm[struct {
		KDF algorithm[struct {
			Salt               []byte
			Iterations, Length int
			PRF                struct{ ID asn1.ObjectIdentifier }
		}]
		Cipher asn1.RawValue
	}]
	Key []byte
}

// writeFiles lays a pair out as both peers want it. GmSSL reads only encrypted keys.
func writeFiles(t testing.TB, dir string, sign, encrypt Certificate) {
	certificate := func(c Certificate) *pem.Block { return &pem.Block{Type: "CERTIFICATE", Bytes: c.Chain[0].Raw} }
	key := func(c Certificate) *pem.Block {
		return &pem.Block{Type: "PRIVATE KEY", Bytes: must(smx509.MarshalPKCS8PrivateKey(c.Key))}
	}
	locked := func(c Certificate) *pem.Block {
		var info lockedKey
		encrypter := pkcs.NewPBESEncrypter(pkcs.SM4CBC, pkcs.NewPBKDF2Opts(pkcs.SM3, 16, 10000))
		must(asn1.Unmarshal(must(pkcs8.MarshalPrivateKey(c.Key, []byte("secret"), encrypter)), &info))
		return &pem.Block{Type: "ENCRYPTED PRIVATE KEY", Bytes: must(asn1.Marshal(info))}
	}
	for name, blocks := range map[string][]*pem.Block{
		"root.pem": {certificate(root), certificate(intermediate)},
		"sign.pem": {certificate(sign)}, "sign.key": {key(sign)}, "encrypt.pem": {certificate(encrypt)}, "encrypt.key": {key(encrypt)},
		"chain.pem": {certificate(sign), certificate(intermediate)},
		"both.pem":  {certificate(sign), certificate(encrypt), certificate(intermediate)}, "both.key": {locked(sign), locked(encrypt)},
	} {
		save(t, filepath.Join(dir, name), blocks...)
	}
}

func save(t testing.TB, path string, blocks ...*pem.Block) {
	var text []byte
	for _, block := range blocks {
		text = append(text, pem.EncodeToMemory(block)...)
	}
	if err := os.WriteFile(path, text, 0o600); err != nil {
		t.Fatal(err)
	}
}
