package rendition

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
)

// rules say what the official SDKs add to a protocol's own objects, or take from them, without
// changing what is said. In those objects, null is also the same as no member, for each that has a rule.
// The keys of stored evidence depend on them, so a change needs a new format.
type rules struct {
	members map[string]memberRule
	// respell gives a member its spelling on the wire. It may be nil.
	respell func(member) member
}

type memberRule struct {
	// part is the member's name if it holds the protocol's own objects, and not somebody's data.
	part string
	// defaults are the encoded values that mean the same as no member.
	defaults []string
	// labelIn has the places in which the member is a label.
	labelIn []string
	// wraps says that the member may do no more than name the kind of its value.
	wraps bool
	// nullable says that null is a value here.
	nullable bool
}

// isDefault makes no copy of the value, which may be most of a message.
func (r *memberRule) isDefault(encoded []byte) bool {
	return slices.ContainsFunc(r.defaults, func(usual string) bool { return usual == string(encoded) })
}

const meta, mcpPrefix = "_meta", "io.modelcontextprotocol/"

var rulesOf = map[string]*rules{MCP: mcpRules(), A2A: a2aRules()}

func mcpRules() *rules {
	r := &rules{members: map[string]memberRule{"data": {nullable: true}}}
	r.parts("_meta annotations capabilities completion content contents error messages prompts resource resources resourceTemplates serverInfo tools")
	r.byDefault(`false`, "isError readOnlyHint idempotentHint hasMore listChanged subscribe")
	r.byDefault(`[]`, "content")
	r.byDefault(`{}`, "_meta arguments")
	r.byDefault(`""`, "cacheScope nextCursor description title")
	r.byDefault(`0`, "ttlMs")
	r.byDefault(`"complete"`, "resultType")
	r.byDefault(`"public"`, "cacheScope")
	r.byDefault(`"private"`, "cacheScope")
	r.labels(top, "", "ttlMs cacheScope progressToken")
	r.labels(meta, "", "progressToken")
	r.labels(meta, mcpPrefix, "protocolVersion clientCapabilities clientInfo serverInfo logLevel subscriptionId")
	r.plain(`action audience blob code completions createdAt elicitation execution experimental extensions icons inputRequests inputResponses inputSchema
		destructiveHint instructions lastModified lastUpdatedAt level logger logging message meta mimeType name openWorldHint outputSchema pollInterval pollIntervalMs
		priority progress reason requestState required result roots sampling size status statusMessage structuredContent task taskId tasks text total ttl type
		uri uriTemplate version websiteUrl cursor context mode url requestedSchema`)
	return r
}

func a2aRules() *rules {
	r := &rules{members: map[string]memberRule{"data": {nullable: true}}, respell: respellA2A}
	const payloads = "task message statusUpdate artifactUpdate"
	r.parts(payloads + " artifact artifacts configuration error file history parts status tasks")
	r.each(payloads, func(_ string, rule *memberRule) { rule.wraps = true })
	r.byDefault(`false`, "append lastChunk returnImmediately")
	r.byDefault(`true`, "blocking")
	r.byDefault(`[]`, "acceptedOutputModes artifacts extensions history referenceTaskIds tasks")
	r.byDefault(`{}`, "configuration metadata")
	r.byDefault(`""`, "contextId description filename mediaType name nextPageToken taskId tenant")
	r.byDefault(`0`, "pageSize totalSize")
	r.plain(`bytes code content details final historyLength id includeArtifacts index mimeType pageToken payload pushNotificationConfig raw role state
		statusTimestampAfter taskPushNotificationConfig text timestamp uri url
		additionalInterfaces defaultInputModes defaultOutputModes documentationUrl iconUrl preferredTransport protocolVersion provider
		security securityRequirements securitySchemes signatures supportsAuthenticatedExtendedCard`)
	return r
}

func (r *rules) each(names string, change func(name string, rule *memberRule)) {
	for name := range strings.FieldsSeq(names) {
		rule := r.members[name]
		change(name, &rule)
		r.members[name] = rule
	}
}

// plain names the optional members that have no other rule.
func (r *rules) plain(names string) { r.each(names, func(string, *memberRule) {}) }

func (r *rules) defines(name []byte) bool {
	_, has := r.members[string(name)]
	return has
}

func (r *rules) parts(names string) {
	r.each(names, func(name string, rule *memberRule) { rule.part = name })
}

func (r *rules) byDefault(value, names string) {
	r.each(names, func(_ string, rule *memberRule) {
		rule.defaults = append(rule.defaults, string(appendValue(nil, []byte(value), 0)))
	})
}

func (r *rules) labels(place, prefix, names string) {
	for name := range strings.FieldsSeq(names) {
		r.each(prefix+name, func(_ string, rule *memberRule) { rule.labelIn = append(rule.labelIn, place) })
	}
}

// enums have the names of A2A's values, by the numbers that protobuf may write in their place.
var enums = map[string][]string{
	"role": {"ROLE_UNSPECIFIED", "ROLE_USER", "ROLE_AGENT"},
	"state": {"TASK_STATE_UNSPECIFIED", "TASK_STATE_SUBMITTED", "TASK_STATE_WORKING", "TASK_STATE_COMPLETED", "TASK_STATE_FAILED",
		"TASK_STATE_CANCELED", "TASK_STATE_INPUT_REQUIRED", "TASK_STATE_REJECTED", "TASK_STATE_AUTH_REQUIRED"},
}

func respellA2A(m member) member {
	switch string(m.name) {
	case "role", "state":
		names := enums[string(m.name)]
		if n, err := strconv.ParseUint(string(m.value), 10, 8); err == nil && int(n) < len(names) {
			m.value = []byte(`"` + names[n] + `"`)
		}
	case "timestamp": // SDKs differ in its zone, and in its last zeros
		if at, err := time.Parse(time.RFC3339Nano, string(jsonscan.Text(m.value))); err == nil {
			m.value = []byte(`"` + at.UTC().Format(time.RFC3339Nano) + `"`)
		}
	case "payload", "content": // the JavaScript SDK holds a choice as {"$case": name, "value": value}
		name, value := jsonscan.Text(jsonscan.Get(m.value, "$case")), jsonscan.Get(m.value, "value")
		if name != nil && value != nil && len(appendMembers(nil, m.value)) == 2 {
			return member{name, value}
		}
	}
	return m
}
