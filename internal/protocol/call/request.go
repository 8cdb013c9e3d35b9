package call

import (
	"bytes"
	"errors"
	"mime"
	"net/http"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
)

// A Request is what a Protocol decodes.
type Request struct {
	Method string
	// Path is unescaped, and relative to the route.
	Path string
	// Target is the whole path and the query, as they were sent.
	Target string
	// Header has lower-case names.
	Header map[string]string
	Body   []byte
}

// CheckJSON requires a body that the upstream will read as we do. Under
// another charset, coding or type it could find other members in the same bytes.
func (r Request) CheckJSON() *Fault {
	if _, coded := r.Header["content-encoding"]; coded || !isJSONType(r.Header["content-type"]) {
		return Faultf(http.StatusUnsupportedMediaType, "bad_content_type", "the body must be declared as JSON in UTF-8, without a content coding")
	}
	if err := jsonscan.Check(r.Body); errors.Is(err, jsonscan.ErrSyntax) {
		return Faultf(http.StatusBadRequest, CodeBadJSON, "the body is %v", err)
	} else if err != nil {
		return BadRequest("the body is %v", err)
	}
	return nil
}

// CheckMessage is CheckJSON for a protocol's message, which is one object.
func (r Request) CheckMessage() *Fault {
	if fault := r.CheckJSON(); fault != nil {
		return fault
	}
	if bytes.TrimSpace(r.Body)[0] != '{' {
		return BadRequest("the body must be one JSON object: batches are not served")
	}
	return nil
}

func isJSONType(contentType string) bool {
	mediaType, parameters, err := mime.ParseMediaType(contentType)
	if strings.EqualFold(parameters["charset"], "utf-8") {
		delete(parameters, "charset")
	}
	return contentType == "" || err == nil && len(parameters) == 0 && (mediaType == "application/json" || mediaType == "application/a2a+json")
}

// BadRequest is the Fault for a body that does not have the protocol's shape.
func BadRequest(format string, args ...any) *Fault {
	return Faultf(http.StatusBadRequest, CodeBadRequest, format, args...)
}
