package guard

import (
	"regexp"

	"github.com/qifeng-gateway/qifeng/internal/a2a"
	"github.com/qifeng-gateway/qifeng/internal/call"
	"github.com/qifeng-gateway/qifeng/internal/mcp"
)

// A dialect is what the guard knows of a protocol. Its patterns match the names
// on the way to a value, joined by dots.
type dialect struct {
	// handles are values that a client must get as they are. Some would pass for a number by chance.
	handles *regexp.Regexp
	// binary values are base64.
	binary *regexp.Regexp
	// progress returns what an event says of progress alone, or nil.
	progress func(data []byte, recorded bool) []byte
}

const a2aWrappers = `^((task|tasks|statusUpdate|artifactUpdate|artifact|artifacts|status|message|history)\.)*`

var (
	plainDialect = &dialect{}
	a2aDialect   = &dialect{
		handles:  regexp.MustCompile(a2aWrappers + `(id|taskId|contextId|messageId|artifactId|referenceTaskIds|nextPageToken)$`),
		binary:   regexp.MustCompile(a2aWrappers + `parts\.raw$`),
		progress: progressOfA2A,
	}
	mcpDialect = &dialect{
		handles: regexp.MustCompile(`^(id|params\.(progressToken|requestId|notifications\.taskIds)|result\.(nextCursor|requestState)|` +
			`result\.tools\.(name|(input|output)Schema(\..*)?)|` + // a schema names the very members that rules do
			`(params|result)\.(taskId|_meta\.` + regexp.QuoteMeta(subscriptionID) + `))$`),
		binary:   regexp.MustCompile(`^(params|result)\.(result\.|inputRequests\..+\.)?((messages\.)?(content\.)+(data|resource\.blob)|contents\.blob)$`),
		progress: progressOfMCP,
	}
)

func dialectOf(protocol call.Protocol) *dialect {
	switch protocol.(type) {
	case a2a.Protocol:
		return a2aDialect
	case mcp.Protocol:
		return mcpDialect
	}
	return plainDialect
}

// mayBeBinary spares most values the pattern.
func mayBeBinary(name []byte) bool {
	return string(name) == "raw" || string(name) == "data" || string(name) == "blob"
}
