package verify

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/files/textfile"
)

// questions are what verify is asked about one answer, besides whether it is authentic.
type questions struct {
	*Job
	payload []byte
	resaved [][]byte // what the payload may have been before an editor saved it

	events     int
	matches    []string // the first few
	nearMatch  bool
	contentKey []byte
}

const maxMatches = 10

// questions makes v show its links, if anything is asked.
func (j *Job) questions(v *envelope.Verifier) (q *questions, err error) {
	q = &questions{Job: j}
	if j.DiscloseKey && j.DecryptKey == nil {
		return nil, errors.New("--disclose-key needs --decrypt-key")
	}
	if j.Payload != nil {
		if q.payload, err = textfile.ReadAtMost(*j.Payload, envelope.MaxBody); err != nil {
			return nil, fmt.Errorf("--payload: %w", err)
		}
		plain := bytes.ReplaceAll(bytes.TrimPrefix(q.payload, []byte("\ufeff")), []byte("\r\n"), []byte("\n"))
		q.resaved = [][]byte{plain, bytes.TrimRight(plain, "\n"), slices.Concat(plain, []byte("\n"))}
	}
	if q.any() {
		v.Witness = q.see
	}
	return q, nil
}

func (q *questions) any() bool {
	return q.Payload != nil || q.ContentKey != nil || q.Explain || q.DiscloseKey
}

// content returns where events and bodies go.
func (q *questions) content() io.Writer {
	if q.Explain || q.DiscloseKey {
		return io.Discard
	}
	return os.Stdout
}

func (q *questions) see(run []envelope.Link) error {
	for i := range run {
		link, name := &run[i], "the body"
		if link.Frame != "" && link.PayloadDigest != nil {
			q.events++
			name = fmt.Sprint("event ", q.events)
		}
		if link.Verified {
			q.contentKey = link.ContentKey()
		}
		if q.Payload != nil && len(q.matches) < maxMatches && link.Matches(q.payload) {
			q.matches = append(q.matches, name)
		}
		q.nearMatch = q.nearMatch || len(q.matches) == 0 && slices.ContainsFunc(q.resaved, link.Matches)
		if q.Explain {
			if _, err := io.WriteString(os.Stdout, explainLink(link)); err != nil {
				return err
			}
		}
	}
	return nil
}

// answer is for an answer that failed no check.
func (q *questions) answer(head *envelope.Head) error {
	switch unmatched := q.Payload != nil && len(q.matches) == 0; {
	case !head.Encrypted() && (q.ContentKey != nil || q.DiscloseKey):
		return errors.New("the answer is not encrypted, so it has no content key")
	case unmatched && q.nearMatch:
		return errors.New("the payload does not match, but would with another byte-order mark, line ends or final newline")
	case unmatched && head.Encrypted() && q.contentKey == nil:
		return errors.New("the payload does not match any plaintext; to compare it with ciphertext, give --content-key or --decrypt-key")
	case unmatched:
		return errors.New("the payload does not match")
	}
	if q.ContentKey != nil {
		fmt.Fprintln(os.Stderr, "the content key matches the sealed commitment")
	}
	if q.Payload != nil {
		fmt.Fprintln(os.Stderr, "the payload matches", strings.Join(q.matches, ", "))
	}
	if q.DiscloseKey {
		_, err := fmt.Printf("%x\n", q.contentKey)
		return err
	}
	return nil
}

// explainLink gives a block of "name: value" lines. Records are printable ASCII once they have parsed.
func explainLink(link *envelope.Link) string {
	var out strings.Builder
	line := func(name, format string, value any) { fmt.Fprintf(&out, "%s: "+format+"\n", name, value) }
	if link.Frame == "" {
		line("frame", "%s", "whole response")
		line("c0", "%s", link.C0)
	} else {
		line("frame", "%s", link.Frame)
	}
	line("record", "%s", link.Record)
	if link.PayloadDigest != nil {
		line("payload_digest", "%s", link.PayloadDigest)
	}
	line("chain_hash", "%s", link.ChainHash)
	if statement, signature := link.Statement(); statement != nil {
		var seal struct{ Path []byte }
		_ = json.Unmarshal(link.Seal, &seal) // it has a statement, so it parses
		line("seal", "%s", link.Seal)
		for node := range slices.Chunk(seal.Path, len(envelope.Digest{})) {
			line("path", "%x", node)
		}
		line("statement", "%q", statement)
		line("statement_hex", "%x", statement)
		line("signature_der", "%x", signature.DER())
	}
	line("verified", "%t", link.Verified)
	return out.String() + "\n"
}
