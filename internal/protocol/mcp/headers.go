package mcp

import (
	"encoding/base64"
	"net/http"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
)

// The headers that mirror the body, and what wraps a value that a header cannot hold.
const (
	versionHeader = "mcp-protocol-version"
	methodHeader  = "mcp-method"
	nameHeader    = "mcp-name"
	paramPrefix   = "mcp-param-"

	base64Open  = "=?base64?"
	base64Close = "?="
)

// checkHeaders requires that whatever goes by the headers does what the body asks.
func checkHeaders(header map[string]string, op call.Operation) *call.Fault {
	if method := header[methodHeader]; method != op.Name && (method != "" || op.RPCID != nil) {
		return mismatch("%s is missing, or is not the body's method", methodHeader)
	}
	if name, ok := decodeHeader(header[nameHeader]); !ok || name != op.Resource {
		return mismatch("%s is missing, or is not what the body names", nameHeader)
	}
	for name := range header { // CGI-style servers read _ as -
		if loose := strings.ReplaceAll(name, "_", "-"); loose != name && strings.HasPrefix(loose, "mcp-") && !strings.HasPrefix(name, paramPrefix) {
			return mismatch("%.80s could be taken for one of MCP's headers", name)
		}
	}
	return checkParams(header, op.Arguments)
}

func unwrap(value string) (encoded string, wrapped bool) {
	encoded, opens := strings.CutPrefix(value, base64Open)
	encoded, closes := strings.CutSuffix(encoded, base64Close)
	return encoded, opens && closes
}

func decodeHeader(value string) (_ string, ok bool) {
	encoded, wrapped := unwrap(value)
	if !wrapped {
		return value, call.Printable(value)
	}
	decoded, err := base64.StdEncoding.Strict().DecodeString(encoded)
	return string(decoded), err == nil
}

func encodeHeader(value string) string {
	if _, wrapped := unwrap(value); !wrapped && call.Printable(value) && strings.Trim(value, " ") == value {
		return value
	}
	return base64Open + base64.StdEncoding.EncodeToString([]byte(value)) + base64Close
}

func mismatch(format string, args ...any) *call.Fault {
	return call.Faultf(http.StatusBadRequest, codeHeaderMismatch, "header mismatch: "+format, args...)
}
