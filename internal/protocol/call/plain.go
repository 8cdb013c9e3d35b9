package call

import (
	"net/http"
	"slices"
	"strings"

	"github.com/qifeng-gateway/qifeng/envelope/sse"
)

// Plain implements call.Protocol for the listed methods.
type Plain struct {
	Methods []string
}

// Decode implements call.Protocol.
func (p Plain) Decode(r Request) (Operation, *Fault) {
	if !slices.Contains(p.Methods, r.Method) {
		return Operation{}, Faultf(http.StatusMethodNotAllowed, "method_not_allowed", "this route takes %s", strings.Join(p.Methods, ", "))
	}
	return Operation{Name: r.Method, Method: r.Method, Acts: !Safe(r.Method), Content: [][]byte{r.Body}}, nil
}

// ErrorBody implements call.Protocol.
func (Plain) ErrorBody(_ Operation, f *Fault) []byte {
	body := Object{"error": f.Code, "message": f.Message}
	if f.RequestID != "" {
		body["request_id"] = f.RequestID
	}
	return body.JSON()
}

// ErrorEvent implements call.Protocol. Any event could be taken for data, so
// only an aborted connection will do.
func (Plain) ErrorEvent(Operation, *Fault) (sse.Event, bool) { return sse.Event{}, false }

// Safe reports whether a method only reads.
func Safe(method string) bool {
	return method == http.MethodGet || method == http.MethodHead || method == http.MethodOptions
}
