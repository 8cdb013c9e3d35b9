// Package devsetup writes a set-up: a working one for development or for a rehearsal, or the start of one for production.
package devsetup

import (
	"cmp"
	"crypto/rand"
	"embed"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"text/template"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/files/durable"
	"github.com/qifeng-gateway/qifeng/internal/files/keyfile"
	"github.com/qifeng-gateway/qifeng/internal/files/textfile"
	"github.com/qifeng-gateway/qifeng/internal/protocol/upstreamctx"
	"github.com/qifeng-gateway/qifeng/internal/state/vault"
	"github.com/qifeng-gateway/qifeng/ledger/pebblestore"
)

// The names that a set-up uses.
const (
	AppID          = "demo-partner"
	PlaceholderID  = "first-partner" // in a production set-up
	GatewayFile    = "gateway.yaml"
	AdapterFile    = "adapter.yaml"
	MasterKeyFile  = "bank/context-master.key"
	ContextKeyFile = "bank/context.key" // of the one upstream host
	AdminTokenFile = "bank/admin.token"
)

//go:embed *.tmpl production rehearsal policy* with
var files embed.FS

var policyFiles = []string{"policy.cedar", "policy-cases.yaml"}

var templateFuncs = template.FuncMap{
	"quote": func(parts ...string) string { return strconv.Quote(strings.Join(parts, "")) },
}

// Options are the choices in a set-up.
type Options struct {
	Upstream              string
	Listen, AdapterListen string
	Encrypt               bool
	// With has some of the Additions. SampleBank has "qifeng serve" run that at Upstream. Both are for development.
	With       []string
	SampleBank bool
	// At is for the additions that are services.
	At Addresses
	// Partners connect by mutual TLS, by mutual TLCP, or by either. With both, the adapter speaks TLCP.
	TLS, TLCP bool
}

// Secured reports whether partners make a handshake.
func (o Options) Secured() bool { return o.TLS || o.TLCP }

// values go into the templates.
type values struct {
	Options
	dir, holder               string
	MCPUpstream, UpstreamHost string
	AppID, GrantEnd           string
	Authorities               []string
}

// Write fills dir with configs, fresh keys and an empty store. It overwrites nothing.
func Write(dir string, options Options) (err error) {
	if options.With, err = tidy(options.With); err != nil {
		return err
	}
	if err := errors.Join(options.checkDevelopment(), checkVacant(dir, slices.Collect(maps.Keys(addedFiles(options.With)))...)); err != nil {
		return err
	}
	_, port, _ := net.SplitHostPort(options.Listen)
	if err := fill(dir, ".", values{Options: options, AppID: AppID, Authorities: slices.Compact([]string{options.Listen, "localhost:" + port})}); err != nil {
		return err
	}
	stems := []string{"bank/sign", "partner/sign", "partner/enc"}
	for _, name := range options.With {
		stems = append(stems, additions[name].keys...)
	}
	for _, stem := range stems {
		if err := keyfile.Generate(filepath.Join(dir, stem)); err != nil {
			return err
		}
	}
	for _, name := range options.With {
		if write := additions[name].secrets; write != nil {
			err = errors.Join(err, write(dir))
		}
	}
	return errors.Join(err, options.writeCertificates(dir), createStore(dir))
}

// createStore is for a set-up whose keys are new, so that no request can have been accepted yet.
func createStore(dir string) error {
	store, err := pebblestore.Open(filepath.Join(dir, "state"), pebblestore.Options{FirstStart: true})
	if err != nil {
		return err
	}
	return store.Close()
}

// fill writes what every set-up has, with the configs from the templates in a folder.
func fill(dir, folder string, v values) error {
	server, err := config.ParseEndpoint(v.Upstream)
	if err != nil {
		return fmt.Errorf("--upstream: %w", err)
	}
	if err := config.CheckLoopback(v.AdapterListen); err != nil {
		return fmt.Errorf("--adapter-listen: %w", err)
	}
	v.Upstream, v.MCPUpstream = splitUpstream(*server)
	v.UpstreamHost = server.Host
	if err := os.MkdirAll(filepath.Join(dir, "bank"), 0o755); err != nil {
		return err
	}
	if err := writeSecrets(dir, server.Host); err != nil {
		return err
	}
	sources := addedFiles(v.With)
	for _, name := range []string{GatewayFile, AdapterFile} {
		sources[name] = path.Join(folder, name+".tmpl")
	}
	for name, source := range sources {
		filled := func(w io.Writer) error { return parse(source).Execute(w, v) }
		if err := cmp.Or(os.MkdirAll(filepath.Join(dir, path.Dir(name)), 0o755), durable.Create(filepath.Join(dir, name), 0o644, filled)); err != nil {
			return err
		}
	}
	policy, _ := files.ReadFile(policyFiles[0]) // it is embedded
	added, err := v.Slot("policy")
	return errors.Join(err, textfile.Create(filepath.Join(dir, policyFiles[0]), append(policy, added...), 0o644), copyFiles(dir, policyFiles[1:]...))
}

func writeSecrets(dir, upstream string) error {
	var master upstreamctx.MasterKey
	_, _ = rand.Read(master[:])
	key := master.For(upstream)
	return errors.Join(keyfile.WriteSecret(filepath.Join(dir, MasterKeyFile), master[:]), keyfile.WriteSecret(filepath.Join(dir, ContextKeyFile), key[:]),
		keyfile.GenerateSecret[vault.Key](filepath.Join(dir, "bank/ledger.key")), textfile.Create(filepath.Join(dir, AdminTokenFile), []byte(rand.Text()+"\n"), 0o600))
}

// splitUpstream takes a server's base URL or, as MCP servers print theirs, its endpoint.
func splitUpstream(server url.URL) (base, endpoint string) {
	endpoint, query := server.String(), server.RawQuery
	server.RawQuery = ""
	base, named := strings.CutSuffix(strings.TrimRight(server.String(), "/"), "/mcp")
	if named && strings.Contains(server.Path, "/mcp") { // and not a host of that name
		return base, endpoint
	}
	base = strings.TrimRight(server.String(), "/")
	return base, strings.TrimSuffix(base+"/mcp?"+query, "?")
}

func copyFiles(dir string, names ...string) error {
	for _, name := range names {
		text, err := files.ReadFile(name)
		if err != nil {
			return err
		}
		if err := textfile.Create(filepath.Join(dir, path.Base(name)), text, 0o644); err != nil {
			return err
		}
	}
	return nil
}

func (o Options) checkDevelopment() error {
	if err := config.CheckLoopback(o.Listen); err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	if strings.HasSuffix(o.Listen, ":0") || o.Listen == o.AdapterListen {
		return errors.New("--listen: the gateway needs a fixed port of its own, since partners sign for it")
	}
	return nil
}

func checkVacant(dir string, more ...string) error {
	for _, name := range slices.Concat([]string{GatewayFile, AdapterFile, "bank", "partner", "approvers", "terminal", "state", toolsFile}, policyFiles, more) {
		if _, err := os.Lstat(filepath.Join(dir, name)); err == nil {
			return fmt.Errorf("%s exists already, and keys are never overwritten; choose another folder", filepath.Join(dir, name))
		}
	}
	return nil
}

// Edit replaces the first occurrence of a text in a file of a set-up. It must be there, or the wrong set-up would be run.
func Edit(dir, name, old, replacement string) error {
	text, err := os.ReadFile(filepath.Join(dir, name))
	if err != nil {
		return err
	}
	before, after, found := strings.Cut(string(text), old)
	if !found {
		return fmt.Errorf("%s lacks %q", name, old)
	}
	return os.WriteFile(filepath.Join(dir, name), []byte(before+replacement+after), 0o600)
}
