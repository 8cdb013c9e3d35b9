package a2a

import (
	"fmt"
	"net/http"
	"regexp"

	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
)

// Version is the one that is signed, and OlderVersion is translated at the edges. VersionHeader says which.
const (
	Version       = "1.0"
	OlderVersion  = "0.3"
	VersionHeader = "a2a-version"

	// ExtensionsHeader lists those that a request asks for, or an answer uses.
	ExtensionsHeader = "a2a-extensions"

	versionParameter = "A2A-Version"
)

// statesVersion goes with every request, since not every server reads the version from the query.
var statesVersion = map[string]string{VersionHeader: Version}

var (
	patched          = regexp.MustCompile(`^(\d+\.\d+)\.\d+$`)
	patchedParameter = regexp.MustCompile(`([?&]` + versionParameter + `=\d+\.\d+)\.\d+`)
)

// Minor returns a version without its patch number, which A2A says to ignore.
func Minor(version string) string {
	if version == Version {
		return version
	}
	return patched.ReplaceAllString(version, "$1")
}

const (
	codeBadVersion = "unsupported_version"
	whatIsServed   = "use HTTP+JSON with " + versionParameter + ": " + Version + ", or through the adapter, JSON-RPC of A2A " + Version + " or " + OlderVersion
)

// VersionFault says what a request speaks, and what would work.
func VersionFault(speaks string, args ...any) *call.Fault {
	return call.Faultf(http.StatusBadRequest, codeBadVersion, "this request %s, and is not served; %s", fmt.Sprintf(speaks, args...), whatIsServed)
}
