package main

import (
	"bytes"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"github.com/goccy/go-yaml"
	"github.com/gofrs/flock"

	"github.com/qifeng-gateway/qifeng/internal/auth/peer"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/config/inventory"
	"github.com/qifeng-gateway/qifeng/internal/files/durable"
	"github.com/qifeng-gateway/qifeng/internal/files/keyfile"
)

type appCommand struct {
	Add appAddCommand `cmd:"" help:"Register a partner by its public keys."`
}

type appAddCommand struct {
	Config        string   `short:"c" required:"" placeholder:"FILE" help:"The gateway.yaml."`
	ID            appID    `arg:"" help:"The partner's Bank-App-Id."`
	SigningKey    string   `required:"" placeholder:"FILE" help:"The public half of its signing key."`
	EncryptionKey string   `placeholder:"FILE" help:"The public half of its encryption key."`
	Certificate   string   `placeholder:"FILE" help:"Its TLS client certificate."`
	Tenant        []string `placeholder:"NAME" sep:"none" help:"A company that its callers belong to."`

	Issuer   string   `group:"For users with tokens" and:"users" xor:"operation,account,end" placeholder:"NAME" help:"One of the config's issuers."`
	ClientID []string `group:"For users with tokens" and:"users" sep:"none" placeholder:"ID" help:"Its client ID there."`

	Operation []string `group:"For an unattended agent" xor:"operation" sep:"none" placeholder:"TEXT" help:"What it may call, such as '/mcp tools/call reconcile' or '*'."`
	Account   []string `group:"For an unattended agent" xor:"account" sep:"none" placeholder:"ID" help:"An account that it may use."`
	NotAfter  string   `group:"For an unattended agent" xor:"end" placeholder:"DATE" help:"When its grant ends. It is needed outside development."`
	Service   string   `group:"For an unattended agent" default:"agent" placeholder:"NAME" help:"Its name (${default})."`
}

func (c *appAddCommand) Validate() error {
	if c.Issuer == "" && len(c.Operation) == 0 {
		return errors.New("say who calls: users, with --issuer and --client-id, or an unattended agent, with --operation")
	}
	return nil
}

func (c *appAddCommand) Run() error {
	folder, files := path.Join("apps", "app-"+string(c.ID)), map[string][]byte{}
	entry, err := c.entry(folder, files)
	if err != nil {
		return err
	}
	folder = filepath.Join(filepath.Dir(c.Config), folder)
	if err := os.MkdirAll(filepath.Dir(folder), 0o755); err != nil {
		return err
	}
	lock := flock.New(filepath.Join(filepath.Dir(folder), ".lock"), flock.SetPermissions(0o644))
	if err := lock.Lock(); err != nil { // or one of two runs would undo the other
		return err
	}
	defer func() { _ = lock.Unlock() }()
	if err := inventory.Edit(c.Config, inventory.ReadConfig, func() error { return c.register(entry, folder, files) }); err != nil {
		return err
	}
	fmt.Printf("Registered %s. Confirm the key IDs with the partner by another channel, and reload the gateway.\n", c.ID)
	return nil
}

// register changes the config last, in one step. Until then the app's files mean nothing, and a second run takes them over.
func (c *appAddCommand) register(entry yaml.MapSlice, folder string, files map[string][]byte) (err error) {
	leftOver := holdsFiles(folder, files)
	if !leftOver {
		if err := durable.CreateFolder(folder, files); errors.Is(err, fs.ErrExist) {
			return fmt.Errorf("%s may be registered already, as %s holds other keys; if it is not, remove that folder", c.ID, folder)
		} else if err != nil {
			return err
		}
	}
	if err = durable.SyncDir(filepath.Dir(c.Config)); err == nil { // which has apps/
		err = config.AddApp(c.Config, entry)
	}
	if err == nil {
		return nil
	} else if !leftOver {
		err = errors.Join(err, os.RemoveAll(folder))
	}
	return fmt.Errorf("%s was not registered: %w", c.ID, err)
}

func holdsFiles(folder string, files map[string][]byte) bool {
	for name, content := range files {
		if found, err := os.ReadFile(filepath.Join(folder, name)); err != nil || !bytes.Equal(found, content) {
			return false
		}
	}
	return true
}

// entry returns the app's section of the config, and fills in the files that it names.
func (c *appAddCommand) entry(folder string, files map[string][]byte) (yaml.MapSlice, error) {
	var failures error
	keys := func(name, given string) []map[string]string {
		key, err := keyfile.Public(given)
		if err == nil {
			files[name], err = keyfile.EncodePublic(key.Point())
			fmt.Printf("%s has the key ID %s\n", given, key.ID())
		}
		failures = errors.Join(failures, err)
		return []map[string]string{{"public_key": path.Join(folder, name)}}
	}
	app, service := yaml.MapSlice{{Key: "id", Value: string(c.ID)}}, yaml.MapSlice{{Key: "name", Value: c.Service}}
	set := func(section *yaml.MapSlice, key string, value any, given bool) {
		if given {
			*section = append(*section, yaml.MapItem{Key: key, Value: value})
		}
	}
	signing := keys("sign.pub.pem", c.SigningKey)
	set(&app, "tenants", c.Tenant, c.Tenant != nil)
	if c.EncryptionKey != "" {
		set(&app, "encryption_keys", keys("enc.pub.pem", c.EncryptionKey), true)
	}
	if c.Certificate != "" {
		certificates, err := peer.ReadCertificates(c.Certificate)
		for _, certificate := range certificates { // and not a private key that came in the same file
			files["tls.pem"] = append(files["tls.pem"], pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Raw})...)
		}
		failures = errors.Join(failures, err)
		set(&app, "certificates", []map[string]string{{"file": path.Join(folder, "tls.pem")}}, true)
	}
	set(&service, "signing_keys", signing, true)
	set(&service, "operations", c.Operation, true)
	set(&service, "accounts", c.Account, c.Account != nil)
	set(&service, "not_after", c.NotAfter, c.NotAfter != "")

	users := c.Issuer != ""
	set(&app, "issuer", c.Issuer, users)
	set(&app, "client_ids", c.ClientID, users)
	set(&app, "signing_keys", signing, users)
	set(&app, "services", []yaml.MapSlice{service}, !users)
	return app, failures
}
