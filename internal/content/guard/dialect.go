package guard

import (
	"regexp"
)

// A Dialect is what the guard knows of a protocol. Its patterns match the names
// on the way to a value, joined by dots.
type Dialect struct {
	// handles are values that a client must get as they are. Some would pass for a number by chance.
	handles *regexp.Regexp
	// binary values are base64.
	binary *regexp.Regexp
	// definitions describe fields, and have none of their values.
	definitions *regexp.Regexp
	// continues reports whether a member's text may go on in a later event. It is nil where streams are recorded.
	continues func(names [][]byte) bool
	// progress returns what an event says of progress alone, or nil.
	progress func(data []byte, recorded bool) []byte
}

const a2aWrappers = `^((task|tasks|statusUpdate|artifactUpdate|artifact|artifacts|status|message|history)\.)*`

// The dialects.
var (
	Plain = &Dialect{continues: func([][]byte) bool { return true }}
	A2A   = &Dialect{
		handles:     regexp.MustCompile(a2aWrappers + `(id|taskId|contextId|messageId|artifactId|referenceTaskIds|nextPageToken)$`),
		binary:      regexp.MustCompile(a2aWrappers + `parts\.raw$`),
		definitions: regexp.MustCompile(`^(description|skills\..*)$`),
		progress:    progressOfA2A,
	}
	MCP = &Dialect{
		handles: regexp.MustCompile(`^(id|params\.(progressToken|requestId|notifications\.taskIds)|result\.(nextCursor|requestState)|` +
			`result\.tools\.(name|(input|output)Schema(\..*)?)|` + // a schema names the very members that rules do
			`(params|result)\.(taskId|_meta\.` + regexp.QuoteMeta(subscriptionID) + `))$`),
		binary:      regexp.MustCompile(`^(params|result)\.(result\.|inputRequests\..+\.)?((messages\.)?(content\.)+(data|resource\.blob)|contents\.blob)$`),
		definitions: regexp.MustCompile(`^result\.(instructions|(tools|prompts|resourceTemplates)\..*)$`),
		continues:   isMCPMessage,
		progress:    progressOfMCP,
	}
)

// isMCPMessage is true of the text of progress, of a task's status, and of a log.
func isMCPMessage(names [][]byte) bool {
	return len(names) >= 2 && string(names[0]) == "params" &&
		(string(names[1]) == "message" || string(names[1]) == "statusMessage" || string(names[1]) == "data")
}

// mayBeBinary spares most values the pattern.
func mayBeBinary(name []byte) bool {
	return string(name) == "raw" || string(name) == "data" || string(name) == "blob"
}
