package policy

import (
	"maps"
	"slices"
)

// The words that questions use. A policy or a test case with any other is
// refused, since a misspelt forbid would forbid nothing.
var (
	SubjectTypes  = []string{"user", "service"}
	ResourceTypes = []string{"route", "task", "account", "customer", "amount", "tool", "prompt", "resource"}
	Actions       = slices.Sorted(maps.Keys(AskedOn))
)

// AskedOn has the types of resource for each action.
var AskedOn = map[string][]string{
	"discover":        {"route"},
	"list":            {"route"},
	"listen":          {"route"},
	"submit":          {"route", "account", "customer", "amount"},
	"request":         {"route", "account", "customer", "amount"},
	"read":            {"task", "account"},
	"subscribe":       {"task", "account"},
	"replay":          {"task", "account"},
	"add_input":       {"task", "account", "customer", "amount"},
	"cancel":          {"task", "account"},
	"fetch_artifacts": {"route", "task", "account"},
	"read_plaintext":  {"route", "tool", "account"},
	"call_tool":       {"tool", "account", "customer", "amount"},
	"get_prompt":      {"prompt", "account", "customer", "amount"},
	"read_resource":   {"resource", "account", "customer", "amount"},
}

// The properties that are always present, each with the value that it has when empty.
var (
	SubjectProperties = Properties{
		"app": "", "tenant": "", "channel": "", "user_type": "", "branch": "", "data_scope": "", "customer": "", "auth_strength": "", "actor": "",
		"roles": []string{}, "scopes": []string{}, "accounts": []string{}, "systems": []string{}, "compliance_rating": "",
	}
	TaskProperties    = Properties{"owner_app": "", "owner_tenant": "", "owner_subject": "", "created_by_caller": false}
	ContextProperties = Properties{"proof": "", "address": "", "route": "", "operation": "", "level": "", "impact": ""}
	AmountProperties  = Properties{"hundredths": int64(0), "currency": ""}
)
