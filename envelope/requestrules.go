package envelope

import (
	"net/url"
	"slices"
	"strings"
)

// The request headers that have lines of their own in the base.
const (
	headerAppID         = "bank-app-id"
	headerKeyID         = "bank-key-id"
	headerTimestamp     = "bank-timestamp"
	headerNonce         = "bank-nonce"
	headerBodyDigest    = "bank-body-digest"
	headerSignedHeaders = "bank-signed-headers"
	headerSignature     = "bank-signature"
)

var mcpHeaders = []string{"mcp-protocol-version", "mcp-method", "mcp-name"}

func hasOwnLine(name string) bool {
	return name == "host" || name == "authorization" || strings.HasPrefix(name, "bank-") || slices.Contains(mcpHeaders, name)
}

func isHopByHop(name string) bool {
	switch name {
	case "connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade":
		return true
	}
	return strings.HasPrefix(name, "proxy-")
}

// Listable reports whether Bank-Signed-Headers may hold this lower-case name.
func Listable(name string) bool {
	return isToken(name) && name == strings.ToLower(name) &&
		name != "content-length" && !hasOwnLine(name) && !isHopByHop(name)
}

func mustBeListed(name string) bool {
	switch name {
	case "accept", "a2a-extensions", "a2a-version", "content-encoding", "content-type",
		"dpop", "idempotency-key", "last-event-id", "origin":
		return true
	}
	return strings.HasPrefix(name, "mcp-param-")
}

// ValidAppID reports whether id can be the value of Bank-App-Id.
func ValidAppID(id string) bool { return len(id) <= 64 && isWord(id, "._-") }

// Authority returns a Host value in the form that is signed.
func Authority(host string) string {
	host = strings.ToLower(host)
	if bare, ok := strings.CutSuffix(host, ":80"); ok {
		return bare
	}
	return strings.TrimSuffix(host, ":443")
}

// checkTarget refuses every target that two servers might read differently.
func checkTarget(target string) error {
	path, _, _ := strings.Cut(target, "?")
	switch {
	case !strings.HasPrefix(target, "/") || !printable(target) || strings.ContainsAny(target, " #"):
		return fail(MalformedRequest, "the target must start with / and hold only 0x21-0x7E, without #")
	case strings.Contains(path, "//") || strings.ContainsAny(path, `\;`):
		return fail(MalformedRequest, `the path holds //, \ or ;`)
	case strings.Contains(path+"/", "/./") || strings.Contains(path+"/", "/../"):
		return fail(MalformedRequest, "the path has a . or .. segment")
	}
	for i := range len(path) {
		if path[i] != '%' {
			continue
		}
		c, err := url.PathUnescape(path[i:min(i+3, len(path))])
		if err != nil || c[0] < 0x20 || strings.Contains("\x7f/\\.:;?#%", c) {
			return fail(MalformedRequest, "the path has a bad escape, or escapes a control character or delimiter")
		}
	}
	return nil
}

// foldHeader returns a copy with lower-case names and trimmed values. It shares
// the lists that need no trimming, and appending to one leaves the original alone.
func foldHeader(header map[string][]string) map[string][]string {
	folded := make(map[string][]string, len(header)+8)
	for name, values := range header {
		if name = strings.ToLower(name); len(values) == 1 && folded[name] == nil && values[0] == strings.Trim(values[0], " \t") {
			folded[name] = values[:1:1]
			continue
		}
		for _, value := range values {
			folded[name] = append(folded[name], strings.Trim(value, " \t"))
		}
	}
	return folded
}

// coveredHeaders returns the headers that feed the base, and the listed names among them.
func coveredHeaders(header map[string][]string) (covered map[string]string, listed []string, err error) {
	if list := header[headerSignedHeaders]; len(list) > 0 {
		listed = strings.Split(list[0], ";")
	}
	for i, name := range listed {
		if !Listable(name) || i > 0 && name <= listed[i-1] {
			return nil, nil, fail(MalformedRequest, "%s must be lower-case names that may be listed, strictly ascending", headerSignedHeaders)
		}
		if len(header[name]) == 0 {
			return nil, nil, fail(MalformedRequest, "%.64q is listed but absent", name)
		}
	}
	isListed := func(name string) bool {
		_, found := slices.BinarySearch(listed, name)
		return found
	}

	covered = make(map[string]string, len(header))
	for name, values := range header {
		switch {
		case mustBeListed(name) && !isListed(name):
			return nil, nil, fail(MalformedRequest, "%.64q is present but not in %s", name, headerSignedHeaders)
		case !hasOwnLine(name) && !isListed(name):
			continue
		case len(values) > 1:
			return nil, nil, fail(MalformedRequest, "%.64q appears more than once", name)
		case !printable(values[0]) || values[0] == "" && !isListed(name):
			return nil, nil, fail(MalformedRequest, "%.64q is empty or has a character outside 0x20-0x7E", name)
		}
		covered[name] = values[0]
	}
	for name := range strings.SplitSeq(strings.Join(header["connection"], ","), ",") {
		if name = strings.ToLower(strings.Trim(name, " \t")); hasOwnLine(name) || isListed(name) {
			return nil, nil, fail(MalformedRequest, "connection names a signed header")
		}
	}
	return covered, listed, nil
}
