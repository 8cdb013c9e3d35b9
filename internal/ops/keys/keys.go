// Package keys makes, shows and converts key files.
package keys

import (
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/emmansun/gmsm/sm2"
	"github.com/emmansun/gmsm/smx509"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/files/keyfile"
	"github.com/qifeng-gateway/qifeng/internal/files/textfile"
	"github.com/qifeng-gateway/qifeng/internal/ops/console"
	"github.com/qifeng-gateway/qifeng/internal/protocol/upstreamctx"
)

// Generate makes a key pair for each stem.
func Generate(stems []string, passwordFile string) error {
	password, err := config.ReadPassword(passwordFile)
	if err != nil {
		return err
	}
	for _, stem := range stems {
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

// A Source is a key or a certificate, in any form.
type Source struct{ File, PasswordFile string }

func (s Source) read() (keyfile.Key, error) {
	password, err := config.ReadPassword(s.PasswordFile)
	if err != nil {
		return keyfile.Key{}, err
	}
	return keyfile.Any(s.File, password)
}

func pointOf(key keyfile.Key) []byte {
	point, _ := sm2.PublicKeyToECDH(key.Public.Point()) // it was checked when it was read
	return point.Bytes()
}

// Inspect prints what the file holds.
func (s Source) Inspect(asJSON bool) error {
	key, err := s.read()
	if err != nil {
		return err
	}
	facts := map[string]string{"kind": "public", "form": key.Form, "key_id": key.Public.ID().String(), "point": fmt.Sprintf("%x", pointOf(key))}
	if key.Private != nil {
		facts["kind"] = "private"
	} else if key.Certificate != nil {
		facts["subject"], facts["not_after"] = key.Certificate.Subject.String(), key.Certificate.NotAfter.Format(time.RFC3339)
	}
	if asJSON {
		return console.JSONLine(facts)
	}
	for _, name := range []string{"kind", "form", "key_id", "point", "subject", "not_after"} {
		if facts[name] != "" {
			fmt.Printf("%-10s %s\n", name, console.Printable(facts[name]))
		}
	}
	return nil
}

// Convert writes the key, or its public half, in another form.
func (s Source) Convert(form string, public bool, newPasswordFile, output string) error {
	key, err := s.read()
	if err != nil {
		return err
	}
	if public {
		key.Private = nil
	}
	text, err := encode(key, form, newPasswordFile)
	switch {
	case err != nil:
	case key.Private != nil && output == "":
		err = console.Usagef("this is a private key; name a file with --output, or ask for the --public half")
	case key.Private != nil:
		err = textfile.Create(output, text, 0o600)
	case output != "":
		err = textfile.Create(output, text, 0o644)
	default:
		_, err = os.Stdout.Write(text)
	}
	return err
}

func encode(key keyfile.Key, form, passwordFile string) (text []byte, err error) {
	password, err := config.ReadPassword(passwordFile)
	switch {
	case err != nil:
		return nil, err
	case key.Private == nil && (password != "" || form == "sec1"):
		return nil, console.Usagef("a public key has no password and no SEC1 form")
	case password != "" && (form == "sec1" || form == "hex"):
		return nil, console.Usagef("only pem, der and base64 can be encrypted")
	case key.Private == nil && form == "hex":
		return fmt.Appendf(nil, "%x\n", pointOf(key)), nil
	case key.Private == nil:
		text, err = keyfile.EncodePublic(key.Public.Point())
	case form == "hex":
		number, err := key.Private.ECDH()
		if err != nil {
			return nil, err
		}
		return fmt.Appendf(nil, "%x\n", number.Bytes()), nil
	case form == "sec1":
		der, err := smx509.MarshalSM2PrivateKey(key.Private)
		return pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der}), err
	default:
		text, err = keyfile.EncodePrivate(key.Private, password)
	}
	if err != nil || form == "pem" {
		return text, err
	}
	block, _ := pem.Decode(text)
	if form == "der" {
		return block.Bytes, nil
	}
	return []byte(base64.StdEncoding.EncodeToString(block.Bytes) + "\n"), nil
}

// Derive writes the context key of the upstream at an address.
func Derive(masterFile, address, output string) error {
	if !strings.Contains(address, "://") {
		address = "https://" + address
	}
	server, err := config.ParseEndpoint(address)
	if err != nil {
		return console.Usagef("the upstream: %w", err)
	}
	master, err := keyfile.Secret[upstreamctx.MasterKey](masterFile)
	if err != nil {
		return err
	}
	key := master.For(server.Host)
	if err := keyfile.WriteSecret(output, key[:]); err != nil {
		return err
	}
	fmt.Printf("give %s to the server whose audience is %s, and to no other\n", output, envelope.Authority(server.Host))
	return nil
}
