// Package register adds a partner to a gateway's config.
package register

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

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/files/durable"
	"github.com/qifeng-gateway/qifeng/internal/files/keyfile"
	"github.com/qifeng-gateway/qifeng/internal/live"
	"github.com/qifeng-gateway/qifeng/internal/live/inventory"
)

// An App is the flags of "qifeng app add".
type App struct {
	ID, SigningKey, EncryptionKey, Certificate, Issuer, NotAfter, Service string
	Tenant, ClientID, Operation, Account                                  []string
}

// AddTo enters the app in a gateway.yaml, and copies its public keys beside that.
func (a *App) AddTo(configPath string) error {
	folder, files := path.Join("apps", "app-"+a.ID), map[string][]byte{}
	entry, err := a.entry(folder, files)
	if err != nil {
		return err
	}
	folder = filepath.Join(filepath.Dir(configPath), folder)
	if err := os.MkdirAll(filepath.Dir(folder), 0o755); err != nil {
		return err
	}
	lock := flock.New(filepath.Join(filepath.Dir(folder), ".lock"), flock.SetPermissions(0o644))
	if err := lock.Lock(); err != nil { // or one of two runs would undo the other
		return err
	}
	defer func() { _ = lock.Unlock() }()
	if err := inventory.Edit(configPath, inventory.ReadConfig, func() error { return a.register(configPath, entry, folder, files) }); err != nil {
		return err
	}
	fmt.Printf("Registered %s. Confirm the key IDs with the partner by another channel, and reload the gateway.\n", a.ID)
	return nil
}

// register changes the config last, in one step. Until then the app's files mean nothing, and a second run takes them over.
func (a *App) register(configPath string, entry yaml.MapSlice, folder string, files map[string][]byte) (err error) {
	leftOver := holdsFiles(folder, files)
	if !leftOver {
		if err := durable.CreateFolder(folder, files); errors.Is(err, fs.ErrExist) {
			return fmt.Errorf("%s may be registered already, as %s holds other keys; if it is not, remove that folder", a.ID, folder)
		} else if err != nil {
			return err
		}
	}
	if err = durable.SyncDir(filepath.Dir(configPath)); err == nil { // which has apps/
		err = config.AddApp(configPath, entry, live.Vet)
	}
	if err == nil {
		return nil
	} else if !leftOver {
		err = errors.Join(err, os.RemoveAll(folder))
	}
	return fmt.Errorf("%s was not registered: %w", a.ID, err)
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
func (a *App) entry(folder string, files map[string][]byte) (yaml.MapSlice, error) {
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
	app, service := yaml.MapSlice{{Key: "id", Value: a.ID}}, yaml.MapSlice{{Key: "name", Value: a.Service}}
	set := func(section *yaml.MapSlice, key string, value any, given bool) {
		if given {
			*section = append(*section, yaml.MapItem{Key: key, Value: value})
		}
	}
	signing := keys("sign.pub.pem", a.SigningKey)
	set(&app, "tenants", a.Tenant, a.Tenant != nil)
	if a.EncryptionKey != "" {
		set(&app, "encryption_keys", keys("enc.pub.pem", a.EncryptionKey), true)
	}
	if a.Certificate != "" {
		certificates, err := keyfile.Certificates(a.Certificate)
		for _, certificate := range certificates { // and not a private key that came in the same file
			files["tls.pem"] = append(files["tls.pem"], pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Raw})...)
		}
		failures = errors.Join(failures, err)
		set(&app, "certificates", []map[string]string{{"file": path.Join(folder, "tls.pem")}}, true)
	}
	set(&service, "signing_keys", signing, true)
	set(&service, "operations", a.Operation, true)
	set(&service, "accounts", a.Account, a.Account != nil)
	set(&service, "not_after", a.NotAfter, a.NotAfter != "")

	users := a.Issuer != ""
	set(&app, "issuer", a.Issuer, users)
	set(&app, "client_ids", a.ClientID, users)
	set(&app, "signing_keys", signing, users)
	set(&app, "services", []yaml.MapSlice{service}, !users)
	return app, failures
}
