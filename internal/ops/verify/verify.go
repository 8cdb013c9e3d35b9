// Package verify checks a saved stream, or a partner's evidence.
package verify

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
	"github.com/qifeng-gateway/qifeng/internal/ops/console"
	"github.com/qifeng-gateway/qifeng/internal/partner/evidence"
)

// A Job is the flags of "qifeng verify".
type Job struct {
	Key                                                  []string
	Keys, DecryptKey, RequestDigest, ContentKey, Payload *string
	Explain, DiscloseKey                                 bool
	Restore, PartnerKey                                  []string
	AllowCut                                             bool
	Checkpoint, SaveCheckpoint                           *string
	Files                                                []string
}

// Run prints what is verified, and returns the verdict.
func (j *Job) Run() error {
	verifier, err := j.verifier()
	if err != nil {
		return console.Usage(err)
	}
	asked, err := j.questions(verifier)
	if err != nil {
		return console.Usage(err)
	}
	paths, err := expandFolders(j.Files)
	if err != nil {
		return console.Usage(err)
	}
	if len(paths) > 1 || paths[0] != j.Files[0] {
		return j.checkEvidence(verifier, asked, paths, withFile)
	}
	return withFile(paths[0], func(file *bufio.Reader) error {
		switch {
		case evidence.Is(file):
			return j.checkEvidence(verifier, asked, paths, func(_ string, read func(*bufio.Reader) error) error { return read(file) })
		case len(j.Restore)+len(j.PartnerKey) > 0 || j.AllowCut || j.Checkpoint != nil || j.SaveCheckpoint != nil:
			return console.Usagef("%s is not evidence, which --restore, --partner-key, --allow-cut and checkpoints are for", paths[0])
		}
		return j.conclude(evidence.CheckStream(verifier, file, asked.content()), asked)
	})
}

func withFile(path string, read func(*bufio.Reader) error) error {
	if path == "-" {
		return read(bufio.NewReader(os.Stdin))
	}
	file, err := os.Open(path)
	if err != nil {
		return console.Usage(err)
	}
	defer func() { _ = file.Close() }()
	return read(bufio.NewReader(file))
}

func (j *Job) verifier() (*envelope.Verifier, error) {
	trusted, err := keyfile.Trusted("--key", j.Key)
	if err != nil {
		return nil, err
	}
	if j.Keys != nil {
		if trusted, err = config.LoadBankKeys(*j.Keys); err != nil {
			return nil, fmt.Errorf("--keys: %w", err)
		}
	}
	v := &envelope.Verifier{Keys: envelope.NewKeyring(trusted...), Evidence: true}
	if j.DecryptKey != nil {
		if v.Decrypter, err = keyfile.Private(*j.DecryptKey); err != nil {
			return nil, fmt.Errorf("--decrypt-key: %w", err)
		}
	}
	if j.ContentKey != nil {
		if v.ContentKey, err = readContentKey(*j.ContentKey); err != nil {
			return nil, fmt.Errorf("--content-key: %w", err)
		}
	}
	if j.RequestDigest != nil {
		digest, err := hex.DecodeString(*j.RequestDigest)
		if err != nil || len(digest) != len(envelope.Digest{}) {
			return nil, errors.New("--request-digest: 64 hex digits are expected")
		}
		v.RequestDigest = (*envelope.Digest)(digest)
	}
	return v, nil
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
