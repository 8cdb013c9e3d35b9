package verify

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/files/durable"
	"github.com/qifeng-gateway/qifeng/internal/ops/console"
	"github.com/qifeng-gateway/qifeng/internal/partner/evidence"
)

// An exhibit is one exchange, with all that is needed to check it but the public keys.
type exhibit struct {
	Entries    string   `json:"entries"`
	Request    []byte   `json:"request,omitzero"`
	Payload    []byte   `json:"payload,omitzero"`
	ContentKey []byte   `json:"content_key,omitzero"`
	Restore    []string `json:"restore,omitzero"`
}

// An exported file is a report, and then its exhibit in a comment.
const (
	exportStart  = "<!DOCTYPE html>"
	exhibitStart = "<!-- qifeng exchange "
	exhibitEnd   = "-->"
	exportFormat = "1"
	// maxExport is room for the largest body in each of its forms.
	maxExport = 1 << 30
)

// Export writes the exchange that the Job picks to a new file, unless verify would reject it.
func (j *Job) Export(out string) error {
	v, asked, paths, err := j.prepare()
	if err != nil {
		return console.Usage(err)
	}
	checker, err := j.checker(v, asked)
	if err != nil {
		return err
	}
	checker.Pick.Excerpt = []byte{}
	result, err := pickOne(checker, paths, withFile)
	if err != nil {
		return err
	} else if err = unfit(result); err == nil {
		err = asked.answer(result)
	}
	if err != nil {
		return fmt.Errorf("rejected: %w", err)
	}
	e := exhibit{string(checker.Pick.Excerpt), asked.claim.Request, asked.claim.Payload, asked.contentKey, j.Restore}
	file, err := e.render(v.Keys)
	if err != nil {
		return fmt.Errorf("rejected: %w", err)
	} else if len(file) > maxExport {
		return errors.New("the exchange is over the 1 GiB that one file may have")
	} else if err := durable.Create(out, 0o600, durable.Bytes(file)); err != nil {
		return console.Usage(err)
	}
	if e.ContentKey != nil {
		fmt.Fprintln(os.Stderr, "the file has the content key, which opens this answer and no other")
	}
	fmt.Fprintf(os.Stderr, "wrote %s: request %s, %s\n", out, result.Request.Digest, standingOf(result))
	return nil
}

// unfit refuses an exchange that fails a check, or of which the bank sealed nothing.
func unfit(r *evidence.Result) error {
	if standingOf(r) == rejected || r.Head == nil || r.Request.Base == "" { // each of which comes with an error
		return r.Err
	}
	return nil
}

// render checks an exhibit, and returns its file. The report follows from the exhibit alone.
func (e *exhibit) render(keys *envelope.Keyring) ([]byte, error) {
	r := &report{Claim: &evidence.Claim{Request: e.Request, Payload: e.Payload}, Disclosed: e.ContentKey != nil}
	var kept bytes.Buffer
	var results []*evidence.Result
	checker := evidence.Checker{
		Verifier: envelope.Verifier{Keys: keys, ContentKey: e.ContentKey, Witness: r.see},
		Claim:    r.Claim, Restore: e.Restore, Content: &kept,
		Report: func(result *evidence.Result) { results = append(results, result) },
	}
	err := checker.ReadExcerpt([]byte(e.Entries))
	if checker.Finish(); err != nil {
		return nil, err
	} else if len(results) != 1 {
		return nil, fmt.Errorf("the file has %d exchanges, and not one", len(results))
	}
	r.Result, r.Kept = results[0], kept.Bytes()
	if err = unfit(r.Result); err == nil && e.Payload != nil {
		r.Matches, _, err = r.Claim.Matches()
	}
	if err != nil {
		return nil, err
	}
	var file bytes.Buffer
	encoded, err := json.Marshal(e)
	if err = cmp.Or(err, reportPage.Execute(&file, r)); err != nil {
		return nil, err
	}
	file.WriteString(exhibitStart + exportFormat + "\n")
	for line := range slices.Chunk(encoded, 72) {
		file.WriteString(base64.StdEncoding.EncodeToString(line) + "\n")
	}
	file.WriteString(exhibitEnd + "\n")
	return file.Bytes(), nil
}

func isExport(src *bufio.Reader) bool {
	start, _ := src.Peek(len("\ufeff" + exportStart))
	return bytes.Contains(start, []byte(exportStart))
}

// readExport returns a file's exhibit, and its text as it was before any mailer or editor had it.
func readExport(src io.Reader) (e *exhibit, text []byte, err error) {
	if text, err = io.ReadAll(io.LimitReader(src, maxExport)); err != nil {
		return nil, nil, console.Usage(err)
	}
	text = bytes.TrimSpace(bytes.ReplaceAll(bytes.TrimPrefix(text, []byte("\ufeff")), []byte("\r\n"), []byte("\n")))
	_, rest, found := bytes.Cut(text, []byte(exhibitStart))
	format, encoded, _ := bytes.Cut(rest, []byte("\n"))
	if !found || string(format) != exportFormat {
		return nil, nil, console.Usagef("the page is not an exported exchange in format %s; a browser's \"Save as\" may have changed it", exportFormat)
	}
	decoded, err := base64.StdEncoding.DecodeString(string(bytes.TrimSuffix(encoded, []byte(exhibitEnd))))
	if e = new(exhibit); err != nil || json.Unmarshal(decoded, e, json.RejectUnknownMembers(true)) != nil {
		return nil, nil, errors.New("rejected: the exchange at the end of the file is damaged")
	}
	return e, text, nil
}

// checkExport holds a report against its exhibit, and then answers the flags. What they leave open, the file gives.
func (j *Job) checkExport(v *envelope.Verifier, asked *questions, src io.Reader) error {
	e, text, err := readExport(src)
	if err != nil {
		return err
	}
	if rendered, err := e.render(v.Keys); err != nil {
		return fmt.Errorf("rejected: %w", err)
	} else if !bytes.Equal(bytes.TrimSpace(rendered), text) {
		return errors.New("rejected: the report has been changed: it is not what its exchange shows")
	}
	fmt.Fprintln(os.Stderr, "the report is what its exchange shows")

	if asked.claim.Request == nil {
		asked.claim.Request = e.Request
	}
	if asked.claim.Payload == nil {
		asked.claim.Payload = e.Payload
	}
	if v.ContentKey == nil {
		v.ContentKey = e.ContentKey
	}
	checker, err := j.checker(v, asked)
	if err != nil {
		return err
	}
	var result *evidence.Result
	checker.Content, checker.Restore = asked.content(), slices.Concat(e.Restore, j.Restore)
	checker.Report = func(r *evidence.Result) { result = r }
	err = checker.ReadExcerpt([]byte(e.Entries))
	if checker.Finish(); err != nil || result == nil {
		return fmt.Errorf("rejected: %w", cmp.Or(err, errNoSuchRequest))
	}
	return j.conclude(result, asked)
}
