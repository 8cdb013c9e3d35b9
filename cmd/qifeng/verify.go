package main

import (
	"bufio"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/files/keyfile"
	"github.com/qifeng-gateway/qifeng/internal/files/textfile"
	"github.com/qifeng-gateway/qifeng/internal/partner/evidence"
)

type verifyCommand struct {
	Key           []string `required:"" xor:"trust" sep:"none" placeholder:"PUB.pem" help:"The bank's public key. Repeat it for a stream that spans a rotation."`
	Keys          *string  `required:"" xor:"trust" placeholder:"BUNDLE.yaml" help:"In place of --key: the bank's past keys, each with its period."`
	DecryptKey    *string  `xor:"secret" placeholder:"KEY.pem" help:"The partner's encryption key. Without it, encrypted events are checked but not printed."`
	RequestDigest *string  `placeholder:"HEX" help:"Require that the stream answers this request. In evidence, pick that exchange."`

	ContentKey  *string `xor:"secret" group:"About one answer" placeholder:"FILE" help:"Require that this disclosed content key, in hex, is the answer's, and decrypt with it."`
	Payload     *string `group:"About one answer" placeholder:"FILE" help:"Require that this is the body, or the data of an event."`
	Explain     bool    `xor:"output" group:"About one answer" help:"Print the chain, and each seal's path, statement and DER signature, in place of the events."`
	DiscloseKey bool    `xor:"output" group:"About one answer" help:"Print the content key in place of the events. Needs --decrypt-key."`

	Restore        []string `group:"For evidence" sep:"none" placeholder:"NAME:VALUE" help:"Put back a line that was omitted from the request, such as '@query:?id=7'."`
	PartnerKey     []string `group:"For evidence" sep:"none" placeholder:"PUB.pem" help:"Require that one such key signed each request."`
	AllowCut       bool     `group:"For evidence" help:"Exit 3, not 1, for an exchange that fails no check but lacks its start, answer or end."`
	Checkpoint     *string  `group:"For evidence" placeholder:"FILE" help:"Require all that the evidence had when this checkpoint was saved."`
	SaveCheckpoint *string  `group:"For evidence" placeholder:"FILE" help:"Write how far each file has come to a new file, to be kept elsewhere."`

	Files []string `arg:"" name:"file" help:"A stream as it came from the gateway, or files or folders of evidence, or - for standard input."`
}

func usage(format string, args ...any) error {
	return exitError{exitUsage, fmt.Errorf(format, args...)}
}

func (c *verifyCommand) Run() error {
	verifier, err := c.verifier()
	if err != nil {
		return exitError{exitUsage, err}
	}
	asked, err := c.questions(verifier)
	if err != nil {
		return exitError{exitUsage, err}
	}
	paths, err := expandFolders(c.Files)
	if err != nil {
		return exitError{exitUsage, err}
	}
	if len(paths) > 1 || paths[0] != c.Files[0] {
		return c.checkEvidence(verifier, asked, paths, withFile)
	}
	return withFile(paths[0], func(file *bufio.Reader) error {
		switch {
		case evidence.Is(file):
			return c.checkEvidence(verifier, asked, paths, func(_ string, read func(*bufio.Reader) error) error { return read(file) })
		case len(c.Restore)+len(c.PartnerKey) > 0 || c.AllowCut || c.Checkpoint != nil || c.SaveCheckpoint != nil:
			return usage("%s is not evidence, which --restore, --partner-key, --allow-cut and checkpoints are for", paths[0])
		}
		return c.conclude(evidence.CheckStream(verifier, file, asked.content()), asked)
	})
}

func withFile(path string, read func(*bufio.Reader) error) error {
	if path == "-" {
		return read(bufio.NewReader(os.Stdin))
	}
	file, err := os.Open(path)
	if err != nil {
		return exitError{exitUsage, err}
	}
	defer func() { _ = file.Close() }()
	return read(bufio.NewReader(file))
}

func (c *verifyCommand) verifier() (*envelope.Verifier, error) {
	keys, err := publicKeys("--key", c.Key)
	if err != nil {
		return nil, err
	}
	var trusted []envelope.TrustedKey
	for _, key := range keys {
		trusted = append(trusted, envelope.TrustedKey{Key: key})
	}
	if c.Keys != nil {
		if trusted, err = config.LoadBankKeys(*c.Keys); err != nil {
			return nil, fmt.Errorf("--keys: %w", err)
		}
	}
	v := &envelope.Verifier{Keys: envelope.NewKeyring(trusted...), Evidence: true}
	if c.DecryptKey != nil {
		if v.Decrypter, err = keyfile.Private(*c.DecryptKey); err != nil {
			return nil, fmt.Errorf("--decrypt-key: %w", err)
		}
	}
	if c.ContentKey != nil {
		if v.ContentKey, err = readContentKey(*c.ContentKey); err != nil {
			return nil, fmt.Errorf("--content-key: %w", err)
		}
	}
	if c.RequestDigest != nil {
		digest, err := hex.DecodeString(*c.RequestDigest)
		if err != nil || len(digest) != len(envelope.Digest{}) {
			return nil, errors.New("--request-digest: 64 hex digits are expected")
		}
		v.RequestDigest = (*envelope.Digest)(digest)
	}
	return v, nil
}

func publicKeys(flag string, paths []string) (keys []*envelope.PublicKey, err error) {
	for _, path := range paths {
		key, err := keyfile.Public(path)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", flag, err)
		}
		keys = append(keys, key)
	}
	return keys, nil
}

func readContentKey(path string) ([]byte, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	key, err := hex.DecodeString(strings.Join(strings.Fields(text), ""))
	if err != nil || len(key) != 16 {
		return nil, fmt.Errorf("%s does not hold 32 hex digits, as --disclose-key prints them", path)
	}
	return key, nil
}
