package config_test

import (
	"crypto/sha256"
	"encoding/pem"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/auth/peer"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/dev/devca"
	"github.com/qifeng-gateway/qifeng/internal/dev/devsetup"
	"github.com/qifeng-gateway/qifeng/internal/live"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

// certified puts certificates and secrets beside a config, and returns the one in agent.pem.
func certified(t *testing.T, path string) (testbed.Folder, *devca.Identity) {
	f, ca, sm2CA := testbed.Folder{T: t, Dir: filepath.Dir(path)}, devca.New("ca"), devca.NewSM2("sm2")
	agent := ca.Client("agent")
	f.Keep(map[string]*devca.Identity{"ca": &ca.Identity, "sm2": &sm2CA.Identity, "agent": agent, "server": ca.Server("localhost")})
	f.Write("both.pem", windows(string(ca.PEM()))+windows(string(sm2CA.PEM())))
	f.Write("ca.crl", windows(string(ca.CRL(time.Now().Add(time.Hour)))))
	list, _ := pem.Decode(sm2CA.CRL(time.Now().Add(time.Hour)))
	f.Write("sm2.crl", string(list.Bytes))
	f.Write("long", windows(strings.Repeat("s", 32)))
	f.Write("short", "s\n")
	return f, agent
}

// adding is a mistake in lines that follow "dev: true".
func adding(lines, want string) mistake { return mistake{"dev: true", "dev: true\n" + lines, want} }

const listenerTLS = "tls: {certificate: server.pem, private_key: server.key.pem}"

func TestChannelMistakes(t *testing.T) {
	clients := func(keys string) string { return "channel: {" + listenerTLS + ", clients: {" + keys + "}}" }
	pins := func(list, want string) mistake {
		return mistake{"id: demo-partner", "id: demo-partner\n    certificates: [" + list + "]", "apps[0].certificates" + want}
	}
	expectMistakes(t, devsetup.GatewayFile, func(path string) error { certified(t, path); _, err := live.Load(path); return err }, []mistake{
		adding("channel: {tls: {certificate: sm2.pem, private_key: sm2.key.pem}}", "channel.tls.certificate: is an SM2 certificate"),
		adding("channel: {tls: {certificate: server.pem, private_key: agent.key.pem}}", "channel.tls.certificate: tls: private key does not match"),
		adding("channel: {clients: {ca: ca.pem, without_crl: true}}", "channel.clients: needs channel.tls or channel.terminator"),
		adding(clients("ca: ca.pem"), "channel.clients.crls: needs a file from each CA"),
		adding(clients("ca: both.pem, crls: [ca.crl]"), `channel.clients.crls: no file holds a CRL of "CN=sm2"`),
		adding(clients("ca: ca.pem, fetch_crls: {refresh: 1m}"), "channel.clients.fetch_crls: needs urls, or distribution_points"),
		adding(clients("ca: ca.pem, fetch_crls: {urls: [ldap://ca.example/crl]}"), "channel.clients.fetch_crls.urls[0]: an http:// or https:// URL"),
		adding(clients("ca: ca.pem, fetch_crls: {distribution_points: true, timeout: 2m}"), "channel.clients.fetch_crls.timeout: must be at most 1m"),
		adding(clients("ca: ca.pem, fetch_crls: {distribution_points: true}, without_crl: true"), "channel.clients.crls: needs a file from each CA or fetch_crls"),
		adding(clients("ca: agent.pem, without_crl: true"), `channel.clients.ca: "CN=agent" is not a CA's`),
		adding("channel: {terminator: {address_header: X-Peer}}", "channel.terminator: must authenticate itself"),
		adding("channel: {terminator: {secret_file: short}}", "channel.terminator: its secret must have at least 32"),
		adding("channel: {terminator: {certificates: [agent.pem]}}", "channel.terminator.certificates: can only be shown over channel.tls"),
		adding("channel: {terminator: {secret_file: long, address_header: Host}}", "channel.terminator.address_header: is not a header"),
		pins("{file: agent.pem}", ": needs channel.clients"),
		pins("{sha256: abcd}", "[0].sha256: must be 64 hex digits"),
		pins("{subject: /C=CN/CN=agent}", "[0].subject: must be in the form"),
		pins(`{subject: "C = CN, CN = agent"}`, "[0].subject: must be in the form"),
		pins("{subject: CN=agent, file: agent.pem}", "[0]: may have only one"),
		{"kind: mcp", "kind: mcp\n    response_headers: [WWW-Authenticate]", "routes[0].response_headers: an upstream's challenge may not pass"},
	})
}

func TestCertificatesAsPeopleNameThem(t *testing.T) {
	path, _ := edited(t, devsetup.GatewayFile, func(text string) string {
		return "channel: {" + listenerTLS + ", clients: {ca: both.pem, crls: [ca.crl, sm2.crl]}}\n" + text
	})
	f, agent := certified(t, path)
	if _, err := live.Load(path); err == nil || !strings.Contains(err.Error(), "to tie a client certificate to this app") {
		t.Errorf("with no certificate for the app: got %v", err)
	}
	f.Write("agent.cer", string(agent.Certificate.Raw))
	fingerprint := strings.ReplaceAll(fmt.Sprintf("% X", sha256.Sum256(agent.Certificate.Raw)), " ", ":")
	f.Edit(devsetup.GatewayFile, "id: demo-partner", `id: demo-partner
    certificates: [{file: agent.cer}, {sha256: "`+fingerprint+`"}, {subject: CN=agent}, {subject_of: agent.pem}]`)
	cfg := testkit.Must(live.Load(path))
	peer, pins := testkit.Must(cfg.Channel.Peer(peer.Arrival{Certificate: agent.Certificate.Raw})), cfg.Partners[devsetup.AppID].Certificates
	for i := range 4 {
		if !pins[i:i+1].Match(peer.Thumbprint, peer.Subject) {
			t.Errorf("%+v does not match", pins[i])
		}
	}

	f.Edit(devsetup.GatewayFile, "\napps:", "\napps:\n  - {id: rival, certificates: [{file: agent.pem}]}")
	if _, err := live.Load(path); err == nil || !strings.Contains(err.Error(), "a certificate has one app") {
		t.Errorf("in two apps: got %v", err)
	}
}

func TestAdapterMistakesInCallersTokensAndTLS(t *testing.T) {
	const gateway = `gateway: "http://127.0.0.1:8443"`
	caller := func(keys, want string) mistake { return adding("callers: [{name: a, "+keys+"}]", "callers"+want) }
	oauth := func(keys, want string) mistake {
		return adding("oauth: {token_endpoint: 'https://issuer.example', client_id: c, "+keys+"}", "oauth"+want)
	}
	load := func(path string) error { certified(t, path); _, err := config.LoadAdapter(path); return err }
	expectMistakes(t, devsetup.AdapterFile, load, []mistake{
		adding("callers: []", "callers: needs at least one"),
		caller("operations: ['*']", "[0]: needs exactly one of"),
		caller("token_file: short, operations: ['*']", "[0].token_file: must hold at least 24"),
		caller("token_file: long", "[0].operations: needs at least one"),
		caller("token_file: long, operations: [tools/list]", `[0].operations[0]: "tools/list" is not a route's path`),
		caller("token_file: long, operations: [/a2a GetTask]", `[0].operations[0]: "/a2a" matches no path`),
		caller("token_file: long}, {name: b, token_file: long", `[1].token_file: holds the token of "a"`),
		caller("uid: 1000", "[0]: a uid or user is known only with listen: unix:PATH"),
		adding("tunnel: 192.0.2.7:9443", `tunnel: "192.0.2.7:9443" is not on loopback`),
		{gateway, "gateway: http://bank.example", "gateway: must be https"},
		adding("tls: {ca: ca.pem}", "tls: needs an https gateway"),
		{gateway, "gateway: https://bank.example\ntls: {ca: sm2.pem}", "tls.ca: is an SM2 certificate"},
		adding("oauth: {token_endpoint: 'http://issuer.example'}", "oauth.token_endpoint: must be https"),
		oauth("grants: [password]", `.grants: "password" is not`),
		oauth("grants: [token_exchange]", ": needs client_secret_file"),
		oauth("binding: certificate, tls: {certificate: agent.pem, private_key: agent.key.pem}", ".binding: needs one certificate in both"),
		oauth("binding: none", ".binding: must be dpop or certificate"),
		oauth("dpop_key: sm2.key.pem", ".dpop_key: holds no unencrypted P-256"),
	})

	path, _ := edited(t, devsetup.AdapterFile, func(text string) string { return strings.Replace(text, "dev: true", "", 1) })
	err := load(path)
	for _, shortcut := range []string{"callers: needs at least one", "gateway: must be https"} {
		if err == nil || !strings.Contains(err.Error(), shortcut) {
			t.Errorf("outside development: got %v, want %s", err, shortcut)
		}
	}
}

func TestReloadDoesNotUndoARevocation(t *testing.T) {
	path, _ := edited(t, devsetup.GatewayFile, func(text string) string {
		return "channel: {" + listenerTLS + ", clients: {ca: ca.pem, crls: [ca.crl]}}\n" + text
	})
	f, ca, due := testbed.Folder{T: t, Dir: filepath.Dir(path)}, devca.New("ca"), time.Now().Add(time.Hour)
	agent := ca.Client("agent")
	f.Keep(map[string]*devca.Identity{"ca": &ca.Identity, "server": ca.Server("localhost")})
	f.Edit(devsetup.GatewayFile, "id: demo-partner", "id: demo-partner\n    certificates: [{subject: CN=agent}]")
	before, revoking, after := ca.CRL(due), ca.CRL(due, agent), ca.CRL(due, agent)
	f.Write("ca.crl", string(revoking))
	running := testkit.Must(live.Load(path))

	for _, list := range [][]byte{revoking, after} {
		f.Write("ca.crl", string(list))
		if _, err := running.Reload(); err != nil {
			t.Error(err)
		}
	}
	f.Write("ca.crl", string(before))
	if _, err := running.Reload(); err == nil || !strings.Contains(err.Error(), "older than the one in use") {
		t.Errorf("with the list from before the revocation: got %v", err)
	}
}

func TestExpiriesAreThoseThatStopCalls(t *testing.T) {
	path, _ := edited(t, devsetup.GatewayFile, func(text string) string {
		text = strings.Replace(text, "id: demo-partner", "id: demo-partner\n    certificates: [{file: agent.pem}, {subject_of: agent.pem}]", 1)
		return "channel: {" + listenerTLS + ", clients: {ca: ca.pem, crls: [ca.crl]}}\n" + text
	})
	f, _ := certified(t, path)
	var names []string
	for what := range testkit.Must(live.Load(path)).Expiries() {
		names = append(names, what.Kind+" "+what.Name)
	}
	slices.Sort(names)
	want := []string{"certificate apps[0].certificates[0].file CN=agent", "certificate channel.clients.ca CN=ca", "certificate channel.tls", "crl CN=ca"}
	if !slices.Equal(names, want) {
		t.Errorf("got %q", names)
	}

	synctest.Test(t, func(t *testing.T) { // whose clock starts in 2000
		f.Edit(devsetup.GatewayFile, "- public_key: partner/enc.pub.pem",
			"- {public_key: partner/enc.pub.pem, not_after: 2000-01-02}\n      - {public_key: bank/sign.pub.pem, not_before: 2000-01-03}")
		cfg, keys := testkit.Must(live.Load(path)), config.Expiring{Kind: "encryption_key", Name: devsetup.AppID}
		before := cfg.Expiries()[keys]
		time.Sleep(72 * time.Hour)
		if after := cfg.Expiries()[keys]; before.Day() != 2 || !after.IsZero() {
			t.Errorf("before a gap the keys end at %s, and after it at %s", before, after)
		}
	})
}
