package bench

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"text/template"

	"github.com/qifeng-gateway/qifeng/hsmpool/simulator"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/dev/devca"
	"github.com/qifeng-gateway/qifeng/internal/dev/devsetup"
	"github.com/qifeng-gateway/qifeng/internal/dev/freeport"
	"github.com/qifeng-gateway/qifeng/internal/files/keyfile"
	"github.com/qifeng-gateway/qifeng/internal/transport/h2"
	"github.com/qifeng-gateway/qifeng/internal/transport/secure"
)

// A setup is the folder and addresses of one trial. A peer's templates use its fields.
type setup struct {
	Dir                       string
	Upstream, Listen, Counter string
	TLCP                      bool
	Connections, Slots        int
	TLS                       string // the file with the relay's certificate and key, or empty
	HTTP2                     bool
	adapterListen             string
}

func newSetup(dir, upstream string, connections int) *setup {
	return &setup{
		Dir: dir, Connections: connections + 20, Slots: 5*connections/2 + 64,
		Upstream: upstream, Listen: freeport.Address(), Counter: freeport.Address(), adapterListen: freeport.Address(),
	}
}

func (s *setup) path(name string) string { return filepath.Join(s.Dir, name) }

// fill takes only this package's own templates, so an error is a bug.
func (s *setup) fill(text string) string {
	var filled strings.Builder
	if err := template.Must(template.New("").Parse(text)).Execute(&filled, s); err != nil {
		panic(err)
	}
	return filled.String()
}

// write writes what init does, and then the peer's changes.
func (s *setup) write(p *peer, secure bool) error {
	err := devsetup.Write(s.Dir, devsetup.Options{Upstream: "http://" + s.Upstream, Listen: s.Listen, AdapterListen: s.adapterListen, Encrypt: p.encrypt, TLCP: s.TLCP})
	if err == nil && secure {
		err = s.addTLS()
	}
	if err != nil {
		return err
	}
	const inDevice = `{public_key: bank/sign.pub.pem, devices: [{pin_file: pin, pkcs11: {module: %s, token: %s, key: %s, preset: sansec}}]}`
	return errors.Join(
		s.editIf(p.guard != "", devsetup.GatewayFile, "kind: mcp\n", "kind: mcp\n    guard: "+p.guard+"\n"),
		s.editIf(p.traced, devsetup.GatewayFile, "\nlisten: ", "\ntracing: {endpoint: \"http://"+s.Upstream+tracesTarget+"\", sample: 1}\nlisten: "),
		s.editIf(p.noEvidence, devsetup.AdapterFile, "\nlisten: ", "\nevidence: {enabled: false}\nlisten: "),
		s.editIf(p.simulatedHSM, devsetup.GatewayFile, "private_key: bank/sign.key.pem", fmt.Sprintf(inDevice, simulator.LibraryName, simulator.TokenLabel, simulator.KeyLabel)))
}

func (s *setup) editIf(wanted bool, name, old, replacement string) error {
	if !wanted {
		return nil
	}
	return s.edit(name, old, replacement)
}

func (s *setup) edit(name, old, replacement string) error {
	return devsetup.Edit(s.Dir, name, old, replacement)
}

func (s *setup) addTLS() error {
	ca := devca.New("Benchmark CA")
	server := ca.Server("127.0.0.1")
	writeErr := server.Write(s.path("tls"))
	key, readErr := os.ReadFile(s.path("tls.key.pem"))
	s.TLS = s.path("tls.pair.pem")
	return errors.Join(writeErr, readErr, os.WriteFile(s.TLS, append(server.PEM(), key...), 0o600), ca.Write(s.path("ca")),
		s.edit(devsetup.GatewayFile, "\nlisten: ", "\nchannel: {tls: {certificate: tls.pem, private_key: tls.key.pem}}\nlisten: "),
		s.edit(devsetup.AdapterFile, "\ngateway: \"http:", "\ntls: {ca: ca.pem, server_name: 127.0.0.1}\ngateway: \"https:"))
}

func (s *setup) firstPartner(p *peer) (*partner, error) {
	settings, err := config.LoadAdapter(s.path(devsetup.AdapterFile))
	if err != nil {
		return nil, err
	}
	if p.adapter {
		return &partner{Adapter: settings, address: s.adapterListen, native: true, older: p.hasOlderClients()}, nil
	}
	caller := &partner{Adapter: settings, address: s.Listen}
	if settings.TLS != nil || s.TLCP {
		host, _, _ := net.SplitHostPort(s.Listen)
		client := secure.Client{TLS: settings.TLS, TLCP: settings.TLCP}
		if caller.secure = client.Dialer(host); s.HTTP2 {
			caller.shared = share(s.Listen, client.Dialer(host, h2.Protocol))
		}
	}
	return caller, nil
}

// addPartner registers a second app. It goes in above init's roomy limits,
// and so takes them over and leaves the first app with the defaults.
func (s *setup) addPartner(first *partner) (*partner, error) {
	const (
		id    = "second-partner"
		roomy = "    limits: &roomy"
		entry = "  - id: " + id + `
    encryption_keys: [{public_key: second/enc.pub.pem}]
    services: [{name: agent, signing_keys: [{public_key: second/sign.pub.pem}], operations: ["*"], accounts: ["*"]}]
`
	)
	err := errors.Join(keyfile.Generate(s.path("second/sign")), keyfile.Generate(s.path("second/enc")), s.edit(devsetup.GatewayFile, roomy, entry+roomy))
	signing, signingErr := keyfile.Private(s.path("second/sign.key.pem"))
	decrypting, decryptingErr := keyfile.Private(s.path("second/enc.key.pem"))
	settings := *first.Adapter
	settings.AppID, settings.SigningKey.Software, settings.Decrypter = id, signing, decrypting
	return &partner{Adapter: &settings, address: first.address, secure: first.secure}, errors.Join(err, signingErr, decryptingErr)
}
