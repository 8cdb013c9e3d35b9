package main

import (
	"github.com/qifeng-gateway/qifeng/internal/ops/keys"
)

type keyCommand struct {
	Generate keyGenerateCommand `cmd:"" help:"Make SM2 key pairs. Hand over only the .pub.pem files."`
	Inspect  keyInspectCommand  `cmd:"" help:"Say what a key file holds, and its key ID."`
	Convert  keyConvertCommand  `cmd:"" help:"Write a key in another form."`
	Derive   keyDeriveCommand   `cmd:"" help:"Write the context key of one upstream host."`
	Approve  keyApproveCommand  `cmd:"" help:"Sign a payment's digest with an approver's key, for the approval page."`
	API      keyAPICommand      `cmd:"" help:"Make an API key for a stock client. It is shown once, with the digest that the config takes."`
}

type keyAPICommand struct {
	JSON bool `help:"Print a line of JSON."`
}

func (c *keyAPICommand) Run() error { return keys.API(c.JSON) }

type keyGenerateCommand struct {
	Stems        []string `arg:"" name:"stem" help:"Each gets STEM.key.pem and STEM.pub.pem. Nothing is overwritten."`
	PasswordFile string   `placeholder:"FILE" help:"Encrypt the private keys under this file's one line."`
}

func (c *keyGenerateCommand) Run() error { return keys.Generate(c.Stems, c.PasswordFile) }

type keyFlags struct {
	File         string `arg:"" help:"A key or a certificate, in PEM, DER, base64 or hex."`
	PasswordFile string `placeholder:"FILE" help:"Holds the key's password. The default is $$QIFENG_KEY_PASSWORD."`
}

type keyInspectCommand struct {
	keyFlags
	JSON bool `help:"Print a line of JSON."`
}

func (c *keyInspectCommand) Run() error { return keys.Source(c.keyFlags).Inspect(c.JSON) }

type keyConvertCommand struct {
	keyFlags
	To              string `default:"pem" enum:"pem,sec1,der,base64,hex" help:"pem, der and base64 are PKCS#8 or SPKI, and hex is the bare number or point. One of ${enum}."`
	Public          bool   `help:"Write only the public half."`
	NewPasswordFile string `placeholder:"FILE" help:"Encrypt the private key under this file's one line."`
	Output          string `short:"o" placeholder:"FILE" help:"A new file, for its owner alone if the key is private. Only a public key goes to standard output."`
}

func (c *keyConvertCommand) Run() error {
	return keys.Source(c.keyFlags).Convert(c.To, c.Public, c.NewPasswordFile, c.Output)
}

type keyDeriveCommand struct {
	Master   string `arg:"" help:"The file that the gateway has as upstream_context.master_key."`
	Upstream string `arg:"" help:"The route's upstream, or its host and port."`
	Output   string `short:"o" required:"" placeholder:"FILE" help:"A new file, for its owner alone."`
}

func (c *keyDeriveCommand) Run() error { return keys.Derive(c.Master, c.Upstream, c.Output) }

type keyApproveCommand struct {
	keyFlags
	Digest string `arg:"" help:"The digest that the page shows."`
	Role   string `required:"" enum:"maker,checker" help:"The role in which you approve: ${enum}."`
}

func (c *keyApproveCommand) Run() error { return keys.Source(c.keyFlags).Approve(c.Role, c.Digest) }
