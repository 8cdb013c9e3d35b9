package call

import (
	"encoding/json"
	"mime"
	"net/http"
	"strings"
	"unicode/utf8"
)

// A Request is what a Protocol decodes.
type Request struct {
	Method string
	// Path is unescaped, and relative to the route.
	Path string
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
	if !utf8.Valid(r.Body) || !json.Valid(r.Body) {
		return Faultf(http.StatusBadRequest, CodeBadJSON, "the body is not one JSON value in UTF-8")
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
