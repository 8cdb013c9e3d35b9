package main

import (
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/emmansun/gmsm/sm2"
	"github.com/emmansun/gmsm/smx509"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/files/keyfile"
	"github.com/qifeng-gateway/qifeng/internal/files/textfile"
)

type keyCommand struct {
	Generate keyGenerateCommand `cmd:"" help:"Make SM2 key pairs. Hand over only the .pub.pem files."`
	Inspect  keyInspectCommand  `cmd:"" help:"Say what a key file holds, and its key ID."`
	Convert  keyConvertCommand  `cmd:"" help:"Write a key in another form."`
	Derive   keyDeriveCommand   `cmd:"" help:"Write the context key of one upstream host."`
}

type keyGenerateCommand struct {
	Stems        []string `arg:"" name:"stem" help:"Each gets STEM.key.pem and STEM.pub.pem. Nothing is overwritten."`
	PasswordFile string   `placeholder:"FILE" help:"Encrypt the private keys under this file's one line."`
}

func (c *keyGenerateCommand) Run() error {
	password, err := config.ReadPassword(c.PasswordFile)
	if err != nil {
		return err
	}
	for _, stem := range c.Stems {
		if err := keyfile.GenerateWith(stem, password); err != nil {
			return err
		}
		key, err := keyfile.Public(stem + ".pub.pem")
		if err != nil {
			return err
		}
		fmt.Printf("key %s: keep %s.key.pem, and hand over %[2]s.pub.pem\n", key.ID(), stem)
	}
	return nil
}

type keyFlags struct {
	File         string `arg:"" help:"A key or a certificate, in PEM, DER, base64 or hex."`
	PasswordFile string `placeholder:"FILE" help:"Holds the key's password. The default is $$QIFENG_KEY_PASSWORD."`
}

func (f *keyFlags) read() (keyfile.Key, error) {
	password, err := config.ReadPassword(f.PasswordFile)
	if err != nil {
		return keyfile.Key{}, err
	}
	return keyfile.Any(f.File, password)
}

func pointOf(key keyfile.Key) []byte {
	point, _ := sm2.PublicKeyToECDH(key.Public.Point()) // it was checked when it was read
	return point.Bytes()
}

type keyInspectCommand struct {
	keyFlags
	JSON bool `help:"Print a line of JSON."`
}

func (c *keyInspectCommand) Run() error {
	key, err := c.read()
	if err != nil {
		return err
	}
	facts := map[string]string{"kind": "public", "form": key.Form, "key_id": key.Public.ID().String(), "point": fmt.Sprintf("%x", pointOf(key))}
	if key.Private != nil {
		facts["kind"] = "private"
	} else if key.Certificate != nil {
		facts["subject"], facts["not_after"] = key.Certificate.Subject.String(), key.Certificate.NotAfter.Format(time.RFC3339)
	}
	if c.JSON {
		return printJSONLine(facts)
	}
	for _, name := range []string{"kind", "form", "key_id", "point", "subject", "not_after"} {
		if facts[name] != "" {
			fmt.Printf("%-10s %s\n", name, printable(facts[name]))
		}
	}
	return nil
}

type keyConvertCommand struct {
	keyFlags
	To              string `default:"pem" enum:"pem,sec1,der,base64,hex" help:"pem, der and base64 are PKCS#8 or SPKI, and hex is the bare number or point. One of ${enum}."`
	Public          bool   `help:"Write only the public half."`
	NewPasswordFile string `placeholder:"FILE" help:"Encrypt the private key under this file's one line."`
	Output          string `short:"o" placeholder:"FILE" help:"A new file, for its owner alone if the key is private. Only a public key goes to standard output."`
}

func (c *keyConvertCommand) Run() error {
	key, err := c.read()
	if err != nil {
		return err
	}
	if c.Public {
		key.Private = nil
	}
	text, err := c.encode(key)
	switch {
	case err != nil:
	case key.Private != nil && c.Output == "":
		err = exitError{exitUsage, errors.New("this is a private key; name a file with --output, or ask for the --public half")}
	case key.Private != nil:
		err = textfile.Create(c.Output, text, 0o600)
	case c.Output != "":
		err = textfile.Create(c.Output, text, 0o644)
	default:
		_, err = os.Stdout.Write(text)
	}
	return err
}

func (c *keyConvertCommand) encode(key keyfile.Key) (text []byte, err error) {
	password, err := config.ReadPassword(c.NewPasswordFile)
	switch {
	case err != nil:
		return nil, err
	case key.Private == nil && (password != "" || c.To == "sec1"):
		return nil, exitError{exitUsage, errors.New("a public key has no password and no SEC1 form")}
	case password != "" && (c.To == "sec1" || c.To == "hex"):
		return nil, exitError{exitUsage, errors.New("only pem, der and base64 can be encrypted")}
	case key.Private == nil && c.To == "hex":
		return fmt.Appendf(nil, "%x\n", pointOf(key)), nil
	case key.Private == nil:
		text, err = keyfile.EncodePublic(key.Public.Point())
	case c.To == "hex":
		number, err := key.Private.ECDH()
		if err != nil {
			return nil, err
		}
		return fmt.Appendf(nil, "%x\n", number.Bytes()), nil
	case c.To == "sec1":
		der, err := smx509.MarshalSM2PrivateKey(key.Private)
		return pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der}), err
	default:
		text, err = keyfile.EncodePrivate(key.Private, password)
	}
	if err != nil || c.To == "pem" {
		return text, err
	}
	block, _ := pem.Decode(text)
	if c.To == "der" {
		return block.Bytes, nil
	}
	return []byte(base64.StdEncoding.EncodeToString(block.Bytes) + "\n"), nil
}
