// Package plain is the protocol of routes that are just HTTP.
package plain

import (
	"net/http"
	"slices"
	"strings"

	"github.com/qifeng-gateway/qifeng/envelope/sse"
	"github.com/qifeng-gateway/qifeng/internal/call"
)

// Protocol implements call.Protocol for the listed methods.
type Protocol struct {
	Methods []string
}

// Decode implements call.Protocol.
func (p Protocol) Decode(r call.Request) (call.Operation, *call.Fault) {
	if !slices.Contains(p.Methods, r.Method) {
		return call.Operation{}, call.Faultf(http.StatusMethodNotAllowed, "method_not_allowed", "this route takes %s", strings.Join(p.Methods, ", "))
	}
	safe := r.Method == http.MethodGet || r.Method == http.MethodHead || r.Method == http.MethodOptions
	return call.Operation{Name: r.Method, Method: r.Method, Acts: !safe, Content: [][]byte{r.Body}}, nil
}

// ErrorBody implements call.Protocol.
func (Protocol) ErrorBody(_ call.Operation, f *call.Fault) []byte {
	body := call.Object{"error": f.Code, "message": f.Message}
	if f.RequestID != "" {
		body["request_id"] = f.RequestID
	}
	return body.JSON()
}

// ErrorEvent implements call.Protocol. Any event could be taken for data, so
// only an aborted connection will do.
func (Protocol) ErrorEvent(call.Operation, *call.Fault) (sse.Event, bool) { return sse.Event{}, false }
