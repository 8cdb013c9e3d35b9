package config

import (
	"crypto"
	"crypto/tls"
	"fmt"
	"slices"
	"strings"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/files/textfile"
	"github.com/qifeng-gateway/qifeng/internal/partner/bankkeys"
	"github.com/qifeng-gateway/qifeng/internal/partner/callers"
	"github.com/qifeng-gateway/qifeng/internal/partner/evidence"
	"github.com/qifeng-gateway/qifeng/internal/partner/tokenclient"
	"github.com/qifeng-gateway/qifeng/internal/transport/tlcp"
)

// Adapter is a checked adapter.yaml, with its keys loaded.
type Adapter struct {
	AdapterSettings
	SigningKey SigningKey
	// Decrypter stands for DecryptionKeys, if there are any and all are in software.
	DecryptionKeys []DecryptionKey
	Decrypter      crypto.Decrypter
	// BankKeys are the pinned ones. Trust adds what had been followed when the config was read.
	BankKeys []envelope.TrustedKey
	Trust    *bankkeys.Trust
	KeySet   *KeySet // or nil
	Admin    AdapterAdmin

	// Socket is the path to listen at, if Listen is not a host and port.
	Socket string
	// Callers is empty only in development, where all are then served.
	Callers  callers.List
	TLS      *tls.Config         // or nil
	TLCP     *tlcp.Config        // in place of TLS, unless nil
	OAuth    *tokenclient.Config // or nil
	Evidence *evidence.Options   // nil if it is turned off
	// EvidenceImplied says that the file has no word on evidence.
	EvidenceImplied bool
	// TLCPKeys are those of TLCP and OAuth that are in devices.
	TLCPKeys []TLCPKeys
}

// AdapterSettings are the parts of adapter.yaml that name no key.
type AdapterSettings struct {
	Listen            string       `yaml:"listen"`
	Gateway           string       `yaml:"gateway"`
	Tunnel            string       `yaml:"tunnel"`
	AppID             string       `yaml:"app_id"`
	Routes            []RouteShape `yaml:"routes"`
	RequireEncryption bool         `yaml:"require_encryption"`
	HoldArtifacts     bool         `yaml:"hold_artifacts"`
	IgnoreMessageIDs  bool         `yaml:"ignore_message_ids"`
	// SignHeaders are passed on besides those that the profile always signs.
	SignHeaders []string `yaml:"sign_headers"`
	Limits      struct {
		RequestBody Size `yaml:"request_body"`
		// Silence is how long the gateway may send nothing at all.
		Silence Duration `yaml:"silence"`
		// Resume is how long a broken A2A stream is asked for again.
		Resume Duration `yaml:"resume"`
		// Held is the most that one stream holds of artifacts.
		Held Size `yaml:"held_artifacts"`
	} `yaml:"limits"`
}

type adapterFile struct {
	Dev           bool                          `yaml:"dev"`
	Settings      AdapterSettings               `yaml:",inline"`
	SigningKey    signingKeyEntry               `yaml:"signing_key"`
	DecryptionKey oneOrMore[decryptionKeyEntry] `yaml:"decryption_key"`
	BankKeys      []publicKeyEntry              `yaml:"bank_keys"`
	KeySet        keySetEntry                   `yaml:"key_set"`
	Admin         *adapterAdminEntry            `yaml:"admin"`
	Callers       []callerEntry                 `yaml:"callers"`
	TLS           *tlsEntry                     `yaml:"tls"`
	TLCP          *tlcpClientEntry              `yaml:"tlcp"`
	OAuth         *tokenClientEntry             `yaml:"oauth"`
	Evidence      *evidenceEntry                `yaml:"evidence"`
}

// LoadAdapter reads an adapter's config, and reports all that is wrong with it.
func LoadAdapter(path string) (*Adapter, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	return parseAdapter(path, text)
}

func parseAdapter(path, text string) (*Adapter, error) {
	var file adapterFile
	d, err := parse(path, text, &file)
	if err != nil {
		return nil, noteKind(err, path, true)
	}
	a := &Adapter{AdapterSettings: file.Settings, BankKeys: d.trustedKeys("bank_keys", file.BankKeys)}
	a.Socket = d.localEndpoint(a.Listen)
	a.Callers = d.localCallers(file.Callers, a)
	d.require(len(a.Callers) > 0 || file.Dev && file.Callers == nil, "callers", "needs at least one: the adapter signs whatever it is handed, so only dev: true may leave this out")
	d.checkWayToGateway(&file)
	a.TLS, a.TLCP = d.clientTLS("tls", file.TLS), d.clientTLCP("tlcp", file.TLCP)
	if file.OAuth != nil {
		a.OAuth = d.tokenClient(file.OAuth, a, file.Dev)
	}
	a.TLCPKeys = d.takeTLCPKeys()
	a.Evidence, a.EvidenceImplied = d.evidence(file.Evidence), file.Evidence == nil
	d.require(envelope.ValidAppID(a.AppID), "app_id", "must be 1 to 64 letters, digits, dots, underscores or hyphens")
	d.require(len(file.BankKeys) > 0, "bank_keys", "needs at least one key")
	for i, route := range a.Routes {
		d.checkShape(fmt.Sprintf("routes[%d]", i), route, a.Routes[:i])
	}
	d.require(!a.HoldArtifacts || slices.ContainsFunc(a.Routes, func(r RouteShape) bool { return r.Kind == "a2a" }), "hold_artifacts", "needs a route of kind a2a")
	for _, name := range a.SignHeaders {
		d.require(envelope.Listable(strings.ToLower(name)), "sign_headers", "%q may not be listed", name)
	}

	a.SigningKey = d.signingKey("signing_key", file.SigningKey)
	a.DecryptionKeys, a.Decrypter = d.decryptionKeys(file.DecryptionKey, a.SigningKey)
	a.KeySet, a.Admin = d.keySet(file.KeySet), d.adapterAdmin(file.Admin)
	a.Trust = d.trust(a.BankKeys, a.KeySet)
	d.require(!a.RequireEncryption || a.DecryptionKeys != nil, "require_encryption", "needs a decryption_key")
	return a, d.err()
}

// localEndpoint checks listen, and returns its socket's path, if it names one.
func (d *document) localEndpoint(listen string) string {
	const maxPath = 103 // bytes, on the least generous system
	path, isSocket := strings.CutPrefix(listen, "unix:")
	if !isSocket {
		d.check("listen", CheckLoopback(listen))
		return ""
	}
	d.require(path != "" && path[0] != '@', "listen", "unix: must be followed by a file's path")
	path = d.resolve(path)
	d.require(len(path) <= maxPath, "listen", "%s is over the %d bytes that a socket's path may have", path, maxPath)
	return path
}

func (d *document) checkWayToGateway(file *adapterFile) {
	tunnel := file.Settings.Tunnel
	if tunnel != "" {
		d.check("tunnel", CheckLoopback(tunnel))
	}
	if gateway, err := ParseServer(file.Settings.Gateway); d.check("gateway", err) {
		d.require(strings.Trim(gateway.Path, "/") == "", "gateway", "may have no path: requests keep their own")
		d.require(gateway.Scheme == "https" || tunnel != "" || file.Dev && Protected(gateway), "gateway", "must be https, unless there is a tunnel, or it is on loopback and dev is true")
		d.require(!file.Dev || isLoopbackHost(gateway.Hostname()), "dev", "is only for a gateway on loopback; leave it out, and list the callers")
		d.require(file.TLS == nil || gateway.Scheme == "https" && tunnel == "", "tls", "needs an https gateway and no tunnel")
		d.require(file.TLCP == nil || gateway.Scheme == "https" && tunnel == "" && file.TLS == nil, "tlcp", "needs an https gateway, no tunnel and no tls")
	}
}
