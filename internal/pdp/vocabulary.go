package pdp

import (
	"maps"
	"slices"
)

// The words that questions use. A policy or a test case with any other is
// refused, since a misspelt forbid would forbid nothing.
var (
	SubjectTypes  = []string{"user", "service"}
	ResourceTypes = []string{"route", "task", "account", "tool", "prompt", "resource"}
	Actions       = slices.Sorted(maps.Keys(AskedOn))
)

// AskedOn has the types of resource for each action.
var AskedOn = map[string][]string{
	"discover":        {"route"},
	"list":            {"route"},
	"listen":          {"route"},
	"submit":          {"route", "account"},
	"request":         {"route", "account"},
	"read":            {"task", "account"},
	"subscribe":       {"task", "account"},
	"replay":          {"task", "account"},
	"add_input":       {"task", "account"},
	"cancel":          {"task", "account"},
	"fetch_artifacts": {"route", "task", "account"},
	"call_tool":       {"tool", "account"},
	"get_prompt":      {"prompt", "account"},
	"read_resource":   {"resource", "account"},
}

// The properties that are always present, each with the value that it has when empty.
var (
	SubjectProperties = Properties{
		"app": "", "tenant": "", "channel": "", "user_type": "", "branch": "", "data_scope": "", "auth_strength": "", "actor": "",
		"roles": []string{}, "scopes": []string{}, "accounts": []string{},
	}
	TaskProperties    = Properties{"owner_app": "", "owner_tenant": "", "owner_subject": "", "created_by_caller": false}
	ContextProperties = Properties{"proof": "", "address": "", "route": "", "operation": ""}
)
