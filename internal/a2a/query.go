package a2a

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/call"
)

// Version is the only one that is served, and VersionHeader says it.
const (
	Version       = "1.0"
	VersionHeader = "a2a-version"

	versionParameter = "A2A-Version"
)

// statesVersion goes with every request, since not every server reads the version from the query.
var statesVersion = map[string]string{VersionHeader: Version}

const codeBadVersion = "unsupported_version"

func readQuery(op *call.Operation, text string, header map[string]string) *call.Fault {
	query, err := url.ParseQuery(text)
	if err != nil {
		return call.BadRequest("the query is malformed")
	}
	for name, values := range query {
		// Servers read "tenant[0]" and "message.taskId" as paths into the request.
		base := strings.TrimLeft(name, "[")
		base = base[:strings.IndexAny(base+".", "[].")]
		for _, spelling := range []string{name, base} {
			if m, known := parameters[loosely(spelling)]; known && (name != m.name || len(values) > 1) {
				return call.BadRequest("the query's %s is repeated or spelt another way", m.name)
			}
		}
	}
	if query.Has("id") && op.Resource != "" && query.Get("id") != op.Resource {
		return call.BadRequest("the query's id must be the task in the path")
	}
	if fault := checkVersion(op, query, header); fault != nil {
		return fault
	}
	return nameTenant(op, query.Get("tenant"))
}

// checkVersion takes no version for 0.3, as the specification does. Clients send none for the public card.
func checkVersion(op *call.Operation, query url.Values, header map[string]string) *call.Fault {
	for name := range header {
		if strings.HasPrefix(name, "a2a_") { // CGI-style servers read both alike
			return call.BadRequest("an A2A header is spelt with an underscore")
		}
	}
	stated := query[versionParameter]
	if version, ok := header[VersionHeader]; ok {
		stated = append(stated, version)
	}
	served := len(stated) > 0 || op.Name == GetAgentCard
	for _, version := range stated {
		served = served && version == Version
	}
	if !served {
		return call.Faultf(http.StatusBadRequest, codeBadVersion, "only A2A %s is served: send %s: %[1]s", Version, versionParameter)
	}
	return nil
}
