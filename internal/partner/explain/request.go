// Package explain finds the mistake behind a request whose signature the gateway refuses.
// It runs offline, on the partner's side: the gateway gives no such hints.
package explain

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"net/textproto"
	"regexp"
	"strconv"
	"strings"
)

// A Request is one that was saved as HTTP/1.1 text.
type Request struct {
	Method, Target string
	Header         http.Header
	Body           []byte
}

var requestLine = regexp.MustCompile(`^(\S+) (\S+) HTTP/[0-9.]+ *$`)

// ReadRequest takes lines that end in LF or CRLF, and leaves the body's bytes as they are.
func ReadRequest(saved []byte) (*Request, error) {
	text := textproto.NewReader(bufio.NewReader(bytes.NewReader(bytes.TrimLeft(saved, "\ufeff\r\n"))))
	line, _ := text.ReadLine()
	parts := requestLine.FindStringSubmatch(line)
	if parts == nil {
		return nil, errors.New(`it must be saved in UTF-8, and start with a line such as "POST /mcp HTTP/1.1"`)
	}
	header, err := text.ReadMIMEHeader()
	if err != nil && !errors.Is(err, io.EOF) { // its text might quote a token
		return nil, errors.New(`each header must be a line "Name: value", with an empty line before the body`)
	}
	r, body := &Request{Method: parts[1], Target: parts[2], Header: http.Header(header)}, io.Reader(text.R)
	if strings.EqualFold(header.Get("Transfer-Encoding"), "chunked") {
		body = httputil.NewChunkedReader(body)
	}
	if r.Body, err = io.ReadAll(body); err != nil {
		return nil, fmt.Errorf("its chunked body: %w", err)
	}
	// An editor adds a line end, which was never sent.
	if length, err := strconv.Atoi(header.Get("Content-Length")); err == nil && 0 <= length && length < len(r.Body) && len(bytes.TrimSpace(r.Body[length:])) == 0 {
		r.Body = r.Body[:length]
	}
	return r, nil
}
