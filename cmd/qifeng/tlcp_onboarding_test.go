package main

import (
	"crypto/rand"
	"encoding/pem"
	"os"
	"strings"
	"testing"

	"github.com/emmansun/gmsm/smx509"

	"github.com/qifeng-gateway/qifeng/internal/dev/devca"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

func TestAPartnerOnboardsAndRotatesOverTLCP(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		init, add []string
		section   string
	}{
		"TLCP alone":    {[]string{"--tlcp"}, nil, "\ntlcp:"},
		"TLCP required": {[]string{"--tls", "--tlcp"}, []string{"--require-tlcp"}, "\ntlcp:"},
		"TLS beside it": {[]string{"--tls", "--tlcp"}, nil, "\ntls:"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := initialise(t, newTicker(), c.init...)
			p, _ := enrol(t)
			s.grant(0, "", append(c.add, p.path("acme.request"), "--accept-software-keys")...)
			gateway := s.serve()
			p.accept(0, "", p.path("acme.reply"))
			p.call(0, "", "/http/whole")
			p.write("old.yaml", p.read("adapter.yaml"))

			p.run(0, "", "partner", "rotate", p.dir)
			s.run(0, "", "app", "rotate", "-c", s.path("gateway.yaml"), p.path("acme-keys-2.request"))
			p.accept(0, "", p.path("acme-keys-2.reply"))
			s.run(0, "", "app", "rotate", "-c", s.path("gateway.yaml"), "acme", "--finish")
			gateway.reload(t, reloaded)
			p.call(0, "", "/http/whole")
			p.check("old.yaml", 1, "FAIL +gateway")
			if config := p.read("adapter.yaml"); !strings.Contains(config, c.section) || strings.Contains(config, "private_key: keys-1/tl") ||
				strings.Contains(s.read("gateway.yaml"), "require_tlcp: true") != (c.add != nil) {
				t.Error(config, s.read("gateway.yaml"))
			}
		})
	}
}

func TestABanksOwnCAMayMakeThePartnersEncryptionKey(t *testing.T) {
	t.Parallel()
	s, ca := initialise(t, newTicker(), "--tlcp"), devca.NewSM2("bank")
	s.replaceSM2CA(ca)
	succeed(t, os.Remove(s.path("bank/clients-ca.key.pem")))
	p, _ := enrol(t, "--password-file", s.write("password", "open sesame\n"))
	matches(t, p.read("keys-1/tlcp-sign.key.pem"), "ENCRYPTED")
	add := func(code int, says string, flags ...string) *process {
		return launch(t, append([]string{"app", "add", "-c", s.path("gateway.yaml"), p.path("acme.request"), "--operation", "*", "--accept-software-keys"}, flags...)...).expectExit(t, code, says)
	}
	refusal := add(1, "have your CA sign").stderr.String()
	block, _ := pem.Decode([]byte(refusal[strings.Index(refusal, "-----BEGIN"):]))
	requested, made := testkit.Must(smx509.ParseCertificateRequest(block.Bytes)).PublicKey, ca.ClientPair("acme")
	signing := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: testkit.Must(smx509.CreateCertificate(rand.Reader, made.Signing.Certificate, ca.Certificate, requested, ca.Key))})

	add(1, "and an encryption certificate", "--certificate", s.write("issued.pem", string(signing)))
	add(1, "wrong key usage", "--certificate", s.write("issued.pem", string(signing)+string(made.Signing.PEM())))
	add(0, "", "--certificate", s.write("issued.pem", string(ca.PEM())+string(made.Encryption.PEM())+string(signing)))
	p.accept(1, "the encryption key is not that of the encryption certificate", p.path("acme.reply"))
	p.write("keys-1/tlcp-enc.key.pem", string(made.Encryption.KeyPEM()))
	p.accept(0, "", p.path("acme.reply"))
	s.serve()
	p.call(0, "", "/http/whole")
}

func TestRehearsalAndProductionSetUpsTakeTLCP(t *testing.T) {
	t.Parallel()
	s := initialise(t, newTicker(), "--rehearsal", "--tlcp")
	absent(t, s.path("*/tls*"))
	testkit.NeedCgo(t)
	s.listening("hsm", "simulate", s.path("hsm"))
	s.serve()
	s.check("adapter.yaml", 0, "ok +tlcp.signing.certificate", "ok +gateway")

	bank := &setup{t: t, dir: t.TempDir()}
	bank.run(0, "", "init", bank.dir, "--production", "--tlcp", "--authority", s.gateway, "--listen", s.gateway, "--upstream", s.upstream)
	bank.check("gateway.yaml", 1, "channel.tlcp.signing.certificate: .*bank/tlcp-sign.pem", "channel.tlcp.encryption.private_key")
	bank.check("adapter.yaml", 1, "tlcp.ca: .*bank/tlcp-ca.pem")
	for _, name := range strings.Fields("tlcp-sign.pem tlcp-sign.key.pem tlcp-enc.pem tlcp-enc.key.pem tlcp-ca.pem clients-ca.pem clients-ca.key.pem clients.crl sign.pub.pem") {
		bank.write("bank/"+name, s.read("bank/"+name))
	}
	p, _ := enrol(t)
	matches(t, bank.grant(0, "", p.path("acme.request")), "Took out the placeholder")
}

func walkTLCP(r *reader) {
	r.swapPorts()
	r.start("demo --bank-port")
	r.enter("init bank", "Wrote a development set-up")
	r.start("serve")
	r.enter("check", "ok +tlcp.signing.certificate.*ok +gateway")
	r.enter("call", "USD/CNY")
}
