package verify

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/files/textfile"
	"github.com/qifeng-gateway/qifeng/internal/ops/console"
	"github.com/qifeng-gateway/qifeng/internal/partner/evidence"
)

// questions are what verify is asked about one exchange, besides whether it is authentic.
type questions struct {
	*Job
	pick    evidence.Pick
	claim   evidence.Claim
	resaved [][]byte // what the payload may have been before an editor saved it

	nearMatch  bool
	contentKey []byte
}

// maxClaim holds the largest body, also once it has been indented.
const maxClaim = 4 * envelope.MaxBody

func (j *Job) questions() (q *questions, err error) {
	q = &questions{Job: j, pick: evidence.Pick{Prefix: j.prefix()}}
	if j.DiscloseKey && j.DecryptKey == nil {
		return nil, errors.New("--disclose-key needs --decrypt-key")
	}
	if j.Request != nil {
		if q.claim.Request, err = textfile.ReadAtMost(*j.Request, maxClaim); err != nil {
			return nil, fmt.Errorf("--request: %w", err)
		}
	}
	if j.Payload != nil {
		if q.claim.Payload, err = textfile.ReadAtMost(*j.Payload, maxClaim); err != nil {
			return nil, fmt.Errorf("--payload: %w", err)
		}
		plain := bytes.ReplaceAll(bytes.TrimPrefix(q.claim.Payload, []byte("\ufeff")), []byte("\r\n"), []byte("\n"))
		q.resaved = [][]byte{plain, bytes.TrimRight(plain, "\n"), slices.Concat(plain, []byte("\n"))}
	}
	return q, nil
}

func (q *questions) any() bool {
	return q.claim.Payload != nil || q.claim.Request != nil || q.ContentKey != nil || q.Explain || q.DiscloseKey
}

// content returns where events and bodies go.
func (q *questions) content() io.Writer {
	if q.Explain || q.DiscloseKey {
		return io.Discard
	}
	return os.Stdout
}

func (q *questions) see(run []envelope.Link) error {
	q.claim.See(run)
	if run[0].Verified {
		q.contentKey = run[0].ContentKey()
	}
	for i := range run {
		q.nearMatch = q.nearMatch || slices.ContainsFunc(q.resaved, run[i].Matches)
		if q.Explain {
			if _, err := io.WriteString(os.Stdout, explainLink(&run[i])); err != nil {
				return err
			}
		}
	}
	return nil
}

// answer is for an exchange that failed no check.
func (q *questions) answer(r *evidence.Result) error {
	if !r.Head.Encrypted() && (q.ContentKey != nil || q.DiscloseKey) {
		return errors.New("the answer is not encrypted, so it has no content key")
	}
	request, err := q.aboutRequest(r)
	payload, mismatch := q.aboutPayload(r.Head)
	if err = cmp.Or(err, mismatch); err != nil {
		return err
	}
	if q.ContentKey != nil {
		fmt.Fprintln(os.Stderr, "the content key matches the sealed commitment")
	}
	for _, finding := range append(request, payload...) {
		fmt.Fprintln(os.Stderr, console.Printable(finding))
	}
	if q.DiscloseKey {
		_, err = fmt.Printf("%x\n", q.contentKey)
	}
	return err
}

func (q *questions) aboutRequest(r *evidence.Result) (findings []string, _ error) {
	switch {
	case q.claim.Request == nil:
		return nil, nil
	case r.Request.Base == "":
		return nil, errors.New("the request cannot be checked, since the exchange began before these files")
	case len(q.PartnerKey) > 0:
		findings = []string{"the request matches the one that the partner's key " + r.Request.KeyID + " signed, and that the bank answered"}
	default:
		findings = []string{"the request matches the one that the bank answered; to check the partner's signature too, give --partner-key"}
	}
	if len(q.claim.Unsigned) > 0 {
		findings = append(findings, "not proved, since they never reached the bank: "+strings.Join(q.claim.Unsigned, ", "))
	}
	return findings, nil
}

func (q *questions) aboutPayload(head *envelope.Head) (findings []string, _ error) {
	if q.claim.Payload == nil {
		return nil, nil
	}
	matches, stream, err := q.claim.Matches()
	switch {
	case err == nil:
	case q.nearMatch:
		return nil, fmt.Errorf("%w, but would with another byte-order mark, line ends or final newline", err)
	case head.Encrypted() && q.contentKey == nil:
		return nil, fmt.Errorf("%w any plaintext; to compare it with ciphertext, give --content-key or --decrypt-key", err)
	case len(q.pick.Sequels) > 0:
		return nil, fmt.Errorf("%w; the call went on under other requests, so try those: %s", err, strings.Join(q.pick.Sequels, ", "))
	default:
		return nil, err
	}
	var places []string
	exact := true
	for _, match := range matches {
		places, exact = append(places, match.String()), exact && match.Exact
	}
	switch several := stream && len(places) > 1; {
	case several && q.claim.Form.Sifts():
		places = []string{fmt.Sprintf("%d events of the stream, which may have had others, or another order", len(places))}
	case several:
		places = []string{fmt.Sprintf("the stream, in all its %d events", len(places))}
	}
	if !exact {
		places = append(append(places, "in meaning though not to the byte"), q.claim.Form.Steps()...)
	}
	return []string{"the payload matches " + strings.Join(places, ", ")}, nil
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
