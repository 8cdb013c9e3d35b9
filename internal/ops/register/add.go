package register

import (
	"errors"
	"fmt"
	"slices"

	"github.com/goccy/go-yaml"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/config/settings"
	"github.com/qifeng-gateway/qifeng/internal/dev/devsetup"
)

// An App is the flags of "qifeng app add".
type App struct {
	Keys
	Storage
	Issuer, NotAfter, Service            string
	Tenant, ClientID, Operation, Account []string
	RequireTLCP                          bool
}

// AddTo enters the app in a gateway.yaml, and copies its public keys beside that.
func (a *App) AddTo(configPath string) error {
	keys, err := a.read()
	if err != nil {
		return err
	}
	if keys.request != nil {
		if a.KeyStorage, err = a.recordFor(keys.request.InHardware()); err != nil {
			return err
		}
	}
	return apply(configPath, func(c *change) error {
		c.dropPlaceholder()
		if c.find(apps, "id", keys.app) != nil {
			return fmt.Errorf(`%s is registered already; "qifeng app rotate" gives it new keys`, keys.app)
		}
		if err := keys.certify(c, a.RequireTLCP); err != nil {
			return err
		}
		if err := keys.store(c, keys.request == nil); err != nil {
			return err
		}
		c.Insert(apps.To(0), a.entry(keys))
		a.set(c, apps.To(0))
		c.say("Registered %s. Confirm that by another channel, such as the phone, and reload the gateway.", keys.app)
		return keys.reply(c)
	})
}

// recordFor never takes a partner's word that its keys are in hardware.
func (a *App) recordFor(claimsHardware bool) (settings.KeyStorage, error) {
	switch {
	case claimsHardware && a.KeyStorage == "":
		return "", errors.New("the file says that its keys are in hardware, which it cannot prove; find out, and give --key-storage hardware or software")
	case claimsHardware:
		return a.KeyStorage, nil
	case a.KeyStorage == settings.Hardware:
		return "", errors.New("the file says that a key is in software, so --key-storage hardware would be untrue; --accept-software-keys lets it reach as much")
	}
	return settings.Software, nil
}

// dropPlaceholder takes out the example that "init --production" writes, unless any of its files was supplied.
func (c *change) dropPlaceholder() {
	app := c.find(apps, "id", devsetup.PlaceholderID)
	certificate := "partner/tls.pem"
	if c.gateway.Channel.TLCP != nil && c.Text(app.To("certificates", 0, "file")) != certificate {
		certificate = "partner/tlcp-sign.pem"
	}
	for _, file := range []struct {
		at   config.Path
		name string
	}{
		{app.To("certificates", 0, "file"), certificate},
		{app.To("encryption_keys", 0, "public_key"), "partner/enc.pub.pem"},
		{app.To("services", 0, "signing_keys", 0, "public_key"), "partner/sign.pub.pem"},
	} {
		if c.Text(file.at) != file.name || !missing(c.resolve(file.name)) {
			return
		}
	}
	c.Delete(app)
	c.say("Took out the placeholder %s, for which no key was supplied.", devsetup.PlaceholderID)
}

func (a *App) entry(keys *keySet) yaml.MapSlice {
	app := config.Section("id", keys.app, "tenants", a.Tenant, "encryption_keys", keys.list(encryptionFile), "certificates", keys.list(certificateFile), "require_tlcp", a.RequireTLCP)
	if a.Issuer != "" {
		return slices.Concat(app, config.Section("issuer", a.Issuer, "client_ids", a.ClientID, "signing_keys", keys.list(signingFile)))
	}
	service := config.Section("name", a.Service, "signing_keys", keys.list(signingFile), "operations", a.Operation, "accounts", a.Account, "not_after", a.NotAfter)
	return slices.Concat(app, config.Section("services", []yaml.MapSlice{service}))
}
