package explain

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/emmansun/gmsm/sm3"

	"github.com/qifeng-gateway/qifeng/envelope"
)

// Hints are what the partner believes it signed.
type Hints struct {
	Authorities, Targets []string
	Base                 []byte
}

// A Report has the base that the gateway builds, unless the request is too malformed for one.
type Report struct {
	Base     []byte
	Digest   envelope.Digest
	Signed   time.Time
	Mistakes []string
}

func (r *Report) notef(format string, args ...any) {
	r.Mistakes = append(r.Mistakes, fmt.Sprintf(format, args...))
}

// Explain checks all that can be checked offline.
func Explain(r *Request, key *envelope.PublicKey, hints Hints) (report Report) {
	header := r.Header.Clone()
	header.Set("Bank-Signature", base64.StdEncoding.EncodeToString(make([]byte, 64))) // its form is looked at below
	parsed, err := envelope.ParseRequest(envelope.Request{Method: r.Method, Target: r.Target, Header: header})
	if err != nil {
		report.notef("The gateway refuses this before it looks at the signature: %v.", err)
		return report
	}
	report.Base, report.Digest, report.Signed = parsed.Base, parsed.Digest(), time.Unix(parsed.Timestamp, 0)
	if parsed.Timestamp > 1e11 {
		report.Signed = time.UnixMilli(parsed.Timestamp)
		report.notef("Bank-Timestamp is in milliseconds. Send Unix seconds.")
	}
	if parsed.BodyDigest != sm3.Sum(r.Body) {
		report.notef("Bank-Body-Digest is not the SM3 of this body, %x. %s", sm3.Sum(r.Body), explainBody(r.Body, parsed.BodyDigest))
	}
	signature, found := findSignature(r, parsed, key, hints)
	if report.Mistakes = append(report.Mistakes, signature...); parsed.KeyID != key.ID() {
		report.notef("Bank-Key-Id is %s, and this key's ID is %s. %s", parsed.KeyID, key.ID(), explainKeyID(parsed.KeyID, key, found))
	} else if !found {
		report.notef("No known mistake fits the signature. Either another private key made it, or the base was another: " +
			"compare yours with --base, or name what you signed for with --authority and --target.")
	}
	if hints.Base != nil && !bytes.Equal(hints.Base, parsed.Base) {
		report.notef("%s", firstDifference(hints.Base, parsed.Base))
	}
	return report
}

func explainBody(body []byte, claimed envelope.Digest) string {
	var compact, indented bytes.Buffer
	_, _ = json.Compact(&compact, body), json.Indent(&indented, body, "", "  ") // either stays empty unless it is JSON
	unix := bytes.ReplaceAll(body, []byte("\r\n"), []byte("\n"))
	for _, guess := range []struct {
		body []byte
		what string
	}{
		{nil, "an empty body"},
		{bytes.TrimRight(body, "\r\n"), "the body without its final line end"},
		{slices.Concat(body, []byte("\n")), "the body with a final line end"},
		{bytes.TrimPrefix(body, []byte("\ufeff")), "the body without its byte-order mark"},
		{unix, "the body with LF for CRLF"},
		{bytes.ReplaceAll(unix, []byte("\n"), []byte("\r\n")), "the body with CRLF for LF"},
		{compact.Bytes(), "this JSON without its spaces"},
		{indented.Bytes(), "this JSON with indentation"},
	} {
		if claimed == sm3.Sum(guess.body) {
			return "It is that of " + guess.what + ": the body changed after signing. Hash the very bytes that you send."
		}
	}
	if claimed == sha256.Sum256(body) {
		return "It is its SHA-256."
	}
	return "The body changed after signing. Hash the very bytes that you send."
}

func explainKeyID(claimed envelope.KeyID, key *envelope.PublicKey, signedByIt bool) string {
	const rule = " The ID is the first 16 bytes of SM3(04 || X || Y), over bytes."
	point := pointOf(key)
	for what, input := range map[string][]byte{"without its 04": point[1:], "as hex text": []byte(hex.EncodeToString(point))} {
		if digest := sm3.Sum(input); claimed == envelope.KeyID(digest[:]) {
			return "The point was hashed " + what + "." + rule
		}
	}
	if signedByIt {
		return "This key did sign it." + rule
	}
	return "So another key signed it. Give your own public signing key: not your encryption key, and not the bank's."
}

func firstDifference(theirs, ours []byte) string {
	given, want := strings.SplitAfter(string(theirs), "\n"), strings.SplitAfter(string(ours), "\n")
	line := 0
	for line < min(len(given), len(want))-1 && given[line] == want[line] {
		line++
	}
	return fmt.Sprintf("Line %d of your base is %.200q, and should be %.200q.", line+1, given[line], want[line])
}
