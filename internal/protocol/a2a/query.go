package a2a

import (
	"net/url"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
)

func readQuery(op *call.Operation, query url.Values, header map[string]string) *call.Fault {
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
	if op.Resource == taskInQuery && query.Get("id") != "" {
		op.Resource = query.Get("id")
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
	if len(stated) == 0 && op.Name != GetAgentCard {
		return VersionFault("states no version, which means A2A 0.3, over HTTP+JSON")
	}
	for _, version := range stated {
		if Minor(version) != Version {
			return VersionFault("is of A2A %.16q over HTTP+JSON", version)
		}
	}
	return nil
}
