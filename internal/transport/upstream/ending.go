package upstream

import (
	"bytes"
	"encoding/json"
	"encoding/xml"
	"errors"
	"io"
	"mime"
	"net/http"
	"strings"
)

// ErrNoEnd says that a body stopped when its connection did, and that nothing shows it to be whole.
var ErrNoEnd = errors.New("the answer ends with its connection and does not show its own end, so it may be cut: have the server send a Content-Length or chunks")

// showsItsEnd judges a whole body that had neither a length nor chunks.
func (r *Response) showsItsEnd(body []byte) bool {
	mediaType, _, _ := mime.ParseMediaType(r.Header("content-type"))
	text := bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\ufeff")))
	switch {
	case len(body) == 0: // as a 202 or a redirect has, which promises no content
		return mediaType == "" && r.Status != http.StatusOK
	case decoders[strings.ToLower(r.Header("content-encoding"))] != nil: // each has a trailer or a last block
		return true
	case mediaType == "", mediaType == "application/json", strings.HasSuffix(mediaType, "+json") && mediaType != "application/stream+json":
		return json.Valid(text) && (text[len(text)-1] < '0' || text[len(text)-1] > '9') // a number could go on
	case strings.HasSuffix(mediaType, "/xml"), strings.HasSuffix(mediaType, "+xml"):
		return closesItsRoot(text)
	}
	return false
}

func closesItsRoot(document []byte) bool {
	tokens := xml.NewDecoder(bytes.NewReader(document))
	tokens.Strict = false
	tokens.CharsetReader = func(_ string, raw io.Reader) (io.Reader, error) { return raw, nil }
	for depth := 0; ; {
		switch token, err := tokens.RawToken(); token.(type) {
		case xml.StartElement:
			depth++
		case xml.EndElement:
			if depth--; depth == 0 {
				return true
			}
		default:
			if err != nil {
				return false
			}
		}
	}
}

// RequireEnd is for a stream that has no last event of its own. Unless its framing shows its end, that is ErrNoEnd.
func (r *Response) RequireEnd() {
	if r.unframed {
		r.Body = endless{r.Body}
	}
}

type endless struct{ Body }

func (b endless) Read(p []byte) (int, error) {
	n, err := b.Body.Read(p)
	if errors.Is(err, io.EOF) {
		err = ErrNoEnd
	}
	return n, err
}
