// Package verify checks a saved stream, a partner's evidence, or a formal artifact.
package verify

import (
	"bufio"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"regexp"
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
	Key                                []string
	Keys                               *string
	DecryptKey                         []string
	RequestDigest, ContentKey, Payload *string
	Request                            *string
	Explain, DiscloseKey               bool
	Restore, PartnerKey                []string
	AllowCut                           bool
	Checkpoint, SaveCheckpoint         *string
	Seal                               *string
	Files                              []string
}

// Run prints what is verified, and returns the verdict.
func (j *Job) Run() error {
	verifier, asked, paths, err := j.prepare()
	if err != nil {
		return console.Usage(err)
	}
	if j.Seal != nil {
		return j.checkArtifact(verifier.Keys)
	} else if len(paths) > 1 || paths[0] != j.Files[0] {
		return j.checkEvidence(verifier, asked, paths, withFile)
	}
	return withFile(paths[0], func(file *bufio.Reader) error {
		switch {
		case evidence.Is(file):
			return j.checkEvidence(verifier, asked, paths, func(_ string, read func(*bufio.Reader) error) error { return read(file) })
		case isExport(file) && j.Checkpoint == nil && j.SaveCheckpoint == nil:
			return j.checkExport(verifier, asked, file)
		case len(j.Restore)+len(j.PartnerKey) > 0 || j.Request != nil || j.AllowCut || j.Checkpoint != nil || j.SaveCheckpoint != nil:
			return console.Usagef("%s is not evidence, which --request, --restore, --partner-key, --allow-cut and checkpoints are for", paths[0])
		}
		verifier.Witness = forRequest(j.prefix(), asked.see)
		return j.conclude(evidence.CheckStream(verifier, file, asked.content()), asked)
	})
}

func (j *Job) prepare() (v *envelope.Verifier, asked *questions, paths []string, err error) {
	if v, err = j.verifier(); err != nil {
		return nil, nil, nil, err
	} else if asked, err = j.questions(); err != nil {
		return nil, nil, nil, err
	}
	paths, err = expandFolders(j.Files)
	return v, asked, paths, err
}

var prefixForm = regexp.MustCompile(`^[0-9a-f]{4,64}$`)

// prefix returns the start of the request digest that is asked for, if one is.
func (j *Job) prefix() string {
	if j.RequestDigest == nil {
		return ""
	}
	return strings.ToLower(strings.TrimSpace(*j.RequestDigest))
}

// forRequest lets a saved stream release nothing unless it answers a request whose digest begins so.
func forRequest(prefix string, next func([]envelope.Link) error) func([]envelope.Link) error {
	return func(run []envelope.Link) error {
		if digest := run[0].Head.RequestDigest; !strings.HasPrefix(digest.String(), prefix) {
			return fmt.Errorf("%w: the answer is to request %s", envelope.ErrWrongRequest, digest)
		}
		return next(run)
	}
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
		if v.Decrypter, err = openDecrypters(j.DecryptKey); err != nil {
			return nil, fmt.Errorf("--decrypt-key: %w", err)
		}
	}
	if j.ContentKey != nil {
		if v.ContentKey, err = readContentKey(*j.ContentKey); err != nil {
			return nil, fmt.Errorf("--content-key: %w", err)
		}
	}
	if j.RequestDigest != nil && !prefixForm.MatchString(j.prefix()) {
		return nil, errors.New("--request-digest: 4 to 64 hex digits are expected")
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
