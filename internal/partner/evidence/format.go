// Package evidence keeps what the bank sealed on the partner's disk, and checks
// it again later. docs/partners/evidence.md specifies the format.
package evidence

import (
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/partner/rendition"
)

// Format 1 has neither headings nor links, and is only read.
const unlinkedVersion, version = 1, 2

// An entry is one line of a file. It has exactly one of the members from File to Closed.
type entry struct {
	Version int `json:"evidence"`
	// Request is the request digest, which names the exchange.
	Request string `json:"request,omitzero"`

	File   *heading `json:"file,omitzero"`
	Sent   *sent    `json:"sent,omitzero"`
	Whole  *whole   `json:"whole,omitzero"`
	Frames string   `json:"frames,omitzero"`
	// End is how the adapter says that the exchange ended.
	End    string `json:"end,omitzero"`
	Closed bool   `json:"closed,omitzero"`

	// Locked goes with Whole or Frames.
	Locked []lockedPayload `json:"locked,omitempty"`

	// Prev is the hash of the line before.
	Prev string `json:"prev,omitzero"`
}

type sent struct {
	Base string `json:"base"`
	// Omitted names the lines of Base that have lost their values.
	Omitted   []string `json:"omitted,omitempty"`
	Signature []byte   `json:"signature"`
	// Follows is the request that this one repeats or resumes.
	Follows string `json:"follows,omitzero"`
	// Form says how the exchange was translated for the agent.
	Form rendition.Form `json:"form,omitzero"`
	// Locked is a question, which only a copy of the agent's request opens.
	Locked []byte `json:"locked,omitzero"`
}

// A question is what leads from an agent's request to the base.
type question struct {
	Body []byte `json:"body"`
	// Lines are the omitted ones that say no more than the agent's request does.
	Lines []string `json:"lines,omitzero"`
	// Asked is nil if it has the shape of Body.
	Asked *rendition.Request `json:"asked,omitzero"`
}

// A lockedPayload is the plaintext of an entry's frame, counted from 0, or of its body.
type lockedPayload struct {
	Frame int    `json:"frame,omitzero"`
	Box   []byte `json:"box"`
}

// A whole response has either its body or that body's digest.
type whole struct {
	Status     int    `json:"status"`
	Head       string `json:"head"`
	Seal       string `json:"seal"`
	Body       []byte `json:"body,omitempty"`
	BodyDigest string `json:"body_digest,omitzero"`
}

var digestForm = regexp.MustCompile(`^[0-9a-f]{64}$`)

func isDigest(text string) bool { return digestForm.MatchString(text) }

// toDigest takes what isDigest accepts.
func toDigest(text string) (digest envelope.Digest) {
	_, _ = hex.Decode(digest[:], []byte(text))
	return digest
}

// A file is named for when it was begun, so that names sort in order of writing.
const nameTime = "20060102T150405.000Z"

var fileName = regexp.MustCompile(`^\d{8}T\d{6}\.\d{3}Z-[0-9a-f]{8}\.jsonl\.zst$`)

func nameFor(begun time.Time, writer [4]byte) string {
	return fmt.Sprintf("%s-%x.jsonl.zst", begun.UTC().Format(nameTime), writer)
}

// Files returns the evidence files of a folder, oldest first.
func Files(dir string) (paths []string, err error) {
	all, err := os.ReadDir(dir)
	for _, one := range all {
		if fileName.MatchString(one.Name()) {
			paths = append(paths, filepath.Join(dir, one.Name()))
		}
	}
	return paths, err
}
