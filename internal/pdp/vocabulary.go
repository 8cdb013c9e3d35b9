package pdp

// The words that questions use. A policy or a test case with any other is
// refused, since a misspelt forbid would forbid nothing.
var (
	SubjectTypes  = []string{"user", "service"}
	ResourceTypes = []string{"route", "task", "account", "tool", "prompt", "resource"}
	Actions       = []string{
		"discover", "list", "submit", "listen", "request",
		"read", "subscribe", "replay", "add_input", "cancel", "fetch_artifacts",
		"call_tool", "get_prompt", "read_resource",
	}
)
