package main

import (
	"errors"
	"os"

	"github.com/qifeng-gateway/qifeng/internal/config/settings"
	"github.com/qifeng-gateway/qifeng/internal/ops/console"
	"github.com/qifeng-gateway/qifeng/internal/ops/register"
)

type appCommand struct {
	Add    appAddCommand    `cmd:"" help:"Register a partner by its request, and write the reply. Or register it by its public keys."`
	List   appListCommand   `cmd:"" help:"List the apps."`
	Show   appShowCommand   `cmd:"" help:"Print an app's terms, grants and keys."`
	Rotate appRotateCommand `cmd:"" help:"Add an app's new keys beside the old, and later retire the old."`
	Renew  appRenewCommand  `cmd:"" help:"Move the end of an app's grants, or change the record of its keys."`
	Remove appRemoveCommand `cmd:"" help:"Take an app out of the config. To stop it at once, revoke it."`
}

type appKeyFlags struct {
	Config      string `short:"c" required:"" placeholder:"FILE" help:"The gateway.yaml."`
	App         string `arg:"" name:"request-or-id" help:"The file that the partner sent. Without one, the app's ID."`
	Certificate string `placeholder:"FILE" help:"Its client certificate. For TLCP, a file with the signing one and then the encryption one."`

	Expect   *string `group:"With a request" placeholder:"FINGERPRINT" help:"Require the fingerprint that the partner read to you."`
	CAKey    string  `group:"With a request" name:"ca-key" placeholder:"FILE" help:"Issue the certificate with this key of channel.clients.ca. The default for NAME.pem is NAME.key.pem, if it exists."`
	ServerCA string  `group:"With a request" name:"server-ca" placeholder:"FILE" help:"The CA of the gateway's own certificate. The default for NAME.pem is NAME-ca.pem, or else the system's roots. For TLCP it is tlcp-ca.pem beside it."`
	Output   string  `group:"With a request" short:"o" placeholder:"FILE" help:"Where to write the reply. The default is beside the request, ending in .reply."`

	SigningKey    string `group:"With an ID" placeholder:"FILE" help:"The public half of its signing key."`
	EncryptionKey string `group:"With an ID" placeholder:"FILE" help:"The public half of its encryption key."`
}

// check is told whether the other flags make the argument an ID.
func (f *appKeyFlags) check(byID bool) error {
	switch {
	case !byID && !isFile(f.App):
		return errors.New("there is no such request; for an app's ID, give its keys, such as --signing-key")
	case !byID:
		return nil
	case f.Expect != nil || f.CAKey+f.ServerCA+f.Output != "":
		return errors.New("--expect, --ca-key, --server-ca and --output go with a request, and not with an ID")
	}
	return new(appID).UnmarshalText([]byte(f.App))
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.IsDir()
}

func (f *appKeyFlags) keys(byID bool) register.Keys {
	if byID {
		return register.Keys{ID: f.App, SigningKey: f.SigningKey, EncryptionKey: f.EncryptionKey, Certificate: f.Certificate}
	}
	return register.Keys{Request: f.App, Certificate: f.Certificate, Expect: f.Expect, CAKey: f.CAKey, ServerCA: f.ServerCA, Output: f.Output}
}

type storageFlags struct {
	KeyStorage         settings.KeyStorage `default:"" enum:",hardware,software" placeholder:"WHERE" help:"Record that its keys are in hardware, or in software."`
	AcceptSoftwareKeys *bool               `negatable:"" help:"Let software keys reach more than the calls that are classed A1 and L1."`
}

type appAddCommand struct {
	appKeyFlags
	storageFlags
	Tenant      []string `placeholder:"NAME" sep:"none" help:"A company that its callers belong to."`
	RequireTLCP bool     `name:"require-tlcp" help:"Serve it only over TLCP, on a gateway that speaks TLS too."`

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
	} else if c.EncryptionKey != "" && c.SigningKey == "" {
		return errors.New("--encryption-key needs --signing-key")
	}
	return nil
}

func (c *appAddCommand) Run() error {
	byID := c.SigningKey != ""
	if err := c.check(byID); err != nil {
		return console.Usagef("%q: %w", c.App, err)
	}
	return (&register.App{
		Keys: c.keys(byID), Storage: register.Storage(c.storageFlags), Tenant: c.Tenant, RequireTLCP: c.RequireTLCP,
		Issuer: c.Issuer, ClientID: c.ClientID, Operation: c.Operation, Account: c.Account, NotAfter: c.NotAfter, Service: c.Service,
	}).AddTo(c.Config)
}

type appRotateCommand struct {
	appKeyFlags
	storageFlags
	Service string `placeholder:"NAME" help:"Whose signing key it is, if the app has several services."`
	Finish  bool   `help:"Retire the old keys of the app with this ID, once the partner uses the new."`
}

func (c *appRotateCommand) Validate() error {
	if c.Finish && (c.SigningKey+c.EncryptionKey+c.Certificate+c.Service != "" || c.storageFlags != storageFlags{}) {
		return errors.New("--finish takes only the app's ID")
	}
	return nil
}

func (c *appRotateCommand) Run() error {
	byID := c.Finish || c.SigningKey+c.EncryptionKey != "" || c.Certificate != "" && !isFile(c.App)
	if err := c.check(byID); err != nil {
		return console.Usagef("%q: %w", c.App, err)
	}
	rotation := &register.Rotation{Keys: c.keys(byID), Storage: register.Storage(c.storageFlags), Service: c.Service}
	if c.Finish {
		return rotation.Finish(c.Config)
	}
	return rotation.Begin(c.Config)
}

type appListCommand struct {
	Config string `short:"c" required:"" placeholder:"FILE" help:"The gateway.yaml."`
	JSON   bool   `help:"Print a line of JSON for each."`
}

func (c *appListCommand) Run() error { return register.List(c.Config, c.JSON) }

type appFlags struct {
	Config string `short:"c" required:"" placeholder:"FILE" help:"The gateway.yaml."`
	ID     appID  `arg:"" help:"The app's ID."`
}

type appShowCommand struct {
	appFlags
	JSON bool `help:"Print a line of JSON."`
}

func (c *appShowCommand) Run() error { return register.Show(c.Config, string(c.ID), c.JSON) }

type appRenewCommand struct {
	appFlags
	storageFlags
	NotAfter string `placeholder:"DATE" help:"When its grants end."`
	Service  string `placeholder:"NAME" help:"Only this service's."`
}

func (c *appRenewCommand) Validate() error {
	if c.NotAfter == "" && (c.storageFlags == storageFlags{} || c.Service != "") {
		return errors.New("say when the grant ends, with --not-after")
	}
	return nil
}

func (c *appRenewCommand) Run() error {
	return (&register.Renewal{ID: string(c.ID), Storage: register.Storage(c.storageFlags), NotAfter: c.NotAfter, Service: c.Service}).ApplyTo(c.Config)
}

type appRemoveCommand struct{ appFlags }

func (c *appRemoveCommand) Run() error { return register.Remove(c.Config, string(c.ID)) }
