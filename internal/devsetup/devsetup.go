// Package devsetup writes a working development set-up.
package devsetup

import (
	"bytes"
	"embed"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"text/template"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/keyfile"
	"github.com/qifeng-gateway/qifeng/internal/textfile"
	"github.com/qifeng-gateway/qifeng/ledger/pebblestore"
)

// The names that a set-up uses.
const (
	AppID       = "demo-partner"
	GatewayFile = "gateway.yaml"
	AdapterFile = "adapter.yaml"
)

//go:embed *.tmpl
var files embed.FS

var templates = template.Must(template.New("").Funcs(template.FuncMap{
	"quote": func(parts ...string) string { return strconv.Quote(strings.Join(parts, "")) },
}).ParseFS(files, "*.tmpl"))

// Options are the choices in a set-up.
type Options struct {
	Upstream              string
	Listen, AdapterListen string
	Encrypt               bool
}

// Write fills dir with configs, fresh keys and an empty store. It overwrites nothing.
func Write(dir string, options Options) error {
	if err := errors.Join(options.check(), checkVacant(dir)); err != nil {
		return err
	}
	for _, stem := range []string{"bank/sign", "partner/sign", "partner/enc"} {
		if err := keyfile.Generate(filepath.Join(dir, stem)); err != nil {
			return err
		}
	}
	if err := keyfile.GenerateLedger(filepath.Join(dir, "bank/ledger.key")); err != nil {
		return err
	}
	options.Upstream = strings.TrimRight(options.Upstream, "/")
	_, port, _ := net.SplitHostPort(options.Listen)
	values := struct {
		Options
		AppID       string
		Authorities []string
	}{options, AppID, slices.Compact([]string{options.Listen, "localhost:" + port})}
	for _, name := range []string{GatewayFile, AdapterFile} {
		var text bytes.Buffer
		if err := templates.ExecuteTemplate(&text, name+".tmpl", values); err != nil {
			return err
		}
		if err := textfile.Create(filepath.Join(dir, name), text.Bytes(), 0o644); err != nil {
			return err
		}
	}
	// The keys are new, so no request can have been accepted yet.
	store, err := pebblestore.Open(filepath.Join(dir, "state"), pebblestore.Options{FirstStart: true})
	if err != nil {
		return err
	}
	return store.Close()
}

func (o Options) check() error {
	if _, err := config.ParseServer(o.Upstream); err != nil {
		return fmt.Errorf("--upstream: %w", err)
	}
	if err := config.CheckLoopback(o.AdapterListen); err != nil {
		return fmt.Errorf("--adapter-listen: %w", err)
	}
	if err := config.CheckLoopback(o.Listen); err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	if strings.HasSuffix(o.Listen, ":0") || o.Listen == o.AdapterListen {
		return errors.New("--listen: the gateway needs a fixed port of its own, since partners sign for it")
	}
	return nil
}

func checkVacant(dir string) error {
	for _, name := range []string{GatewayFile, AdapterFile, "bank", "partner", "state"} {
		if _, err := os.Lstat(filepath.Join(dir, name)); err == nil {
			return fmt.Errorf("%s exists already, and keys are never overwritten; choose another folder", filepath.Join(dir, name))
		}
	}
	return nil
}
