package main

import (
	"bufio"
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/keyfile"
)

type verifyCommand struct {
	Key           []string `required:"" sep:"none" placeholder:"PUB.pem" help:"The bank's public key. Repeat it for a stream that spans a rotation."`
	DecryptKey    *string  `placeholder:"KEY.pem" help:"The partner's encryption key. Without it, encrypted events are checked but not printed."`
	RequestDigest *string  `placeholder:"HEX" help:"Require that the stream answers this request."`
	File          string   `arg:"" help:"The stream as it came from the gateway, or - for standard input."`
}

func (c *verifyCommand) Run() error {
	verifier, err := c.verifier()
	if err != nil {
		return exitError{exitUsage, err}
	}
	file := os.Stdin
	if c.File != "-" {
		if file, err = os.Open(c.File); err != nil {
			return exitError{exitUsage, err}
		}
		defer func() { _ = file.Close() }()
	}

	stream := verifier.Stream(file)
	checked, hidden, err := printEvents(os.Stdout, stream)
	count := fmt.Sprintf("%d events verified", checked)
	if hidden > 0 {
		count += fmt.Sprintf(", %d of them not shown (withheld, redacted, or encrypted without a key)", hidden)
	}
	if unreadable, ok := errors.AsType[*fs.PathError](err); ok {
		return exitError{exitUsage, unreadable}
	}
	if end, ok := errors.AsType[*envelope.EndError](err); ok {
		return exitError{exitIncomplete, fmt.Errorf("authentic, but ended with reason %s: %s", end.Reason, count)}
	}
	if !errors.Is(err, io.EOF) {
		return fmt.Errorf("rejected: %w (%s before that)", err, count)
	}
	head, _ := stream.Head()
	fmt.Fprintf(os.Stderr, "authentic and complete: %s, for app %s and request %s\n", count, head.AppID, head.RequestDigest)
	return nil
}

func (c *verifyCommand) verifier() (*envelope.Verifier, error) {
	var trusted []envelope.TrustedKey
	for _, path := range c.Key {
		key, err := keyfile.Public(path)
		if err != nil {
			return nil, fmt.Errorf("--key: %w", err)
		}
		trusted = append(trusted, envelope.TrustedKey{Key: key})
	}
	v := &envelope.Verifier{Keys: envelope.NewKeyring(trusted...), Evidence: true}
	if c.DecryptKey != nil {
		var err error
		if v.Decrypter, err = keyfile.Private(*c.DecryptKey); err != nil {
			return nil, fmt.Errorf("--decrypt-key: %w", err)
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

// printEvents returns the stream's final error, or that of writing.
func printEvents(w io.Writer, stream *envelope.StreamReader) (checked, hidden int, err error) {
	out := bufio.NewWriter(w)
	for ; ; checked++ {
		event, err := stream.Next()
		if err == nil {
			native := event.AppendNative(out.AvailableBuffer())
			if len(native) == 0 {
				hidden++
			}
			_, _ = out.Write(native) // Flush reports it
		}
		if err != nil || !stream.Ready() {
			err = cmp.Or(out.Flush(), err)
		}
		if err != nil {
			return checked, hidden, err
		}
	}
}
