package access

import (
	"maps"
	"slices"

	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
	"github.com/qifeng-gateway/qifeng/internal/state/owners"
)

// AllAccounts stands for every account in a service principal's grant.
const AllAccounts = "*"

// Recording is the operation under which a running task is decided again.
const Recording = "recording"

// The actions. docs/operators/policy.md says when each is asked.
const (
	discover       = "discover"
	list           = "list"
	submit         = "submit"
	read           = "read"
	subscribe      = "subscribe"
	replay         = "replay"
	addInput       = "add_input"
	cancel         = "cancel"
	fetchArtifacts = "fetch_artifacts"
	callTool       = "call_tool"
	getPrompt      = "get_prompt"
	readResource   = "read_resource"
	listen         = "listen"
	request        = "request"
	readPlaintext  = "read_plaintext"
)

// A Need is an action on a resource, if it has a kind, and on each account behind that.
type Need struct {
	action, kind, id string
	currency         string              // of an amount
	owner            *identity.Principal // of a task
	accounts         []string
}

// Needs are all that a call takes.
type Needs struct {
	// Required must all be allowed. Without all of Full, the answer is cut down.
	Required, Full []Need
}

// Named is what the ledger knows of the tasks and the context in a call.
type Named struct {
	Tasks   map[string]owners.Entry
	Context Context
}

// A Context is as much of an A2A context's entry as a call is decided on.
type Context struct {
	Owner    identity.Principal
	Accounts []string
}

// Accounts returns those that a task begun or continued by the call concerns.
// An upstream may use any of the caller's, unless the request or the task says which.
func Accounts(c *call.Call, named Named) []string {
	all := map[string]bool{} // tasks mostly share theirs
	add := func(accounts []string) {
		for _, account := range accounts {
			all[account] = true
		}
	}
	add(c.Operation.Accounts)
	add(named.Context.Accounts)
	for _, task := range named.Tasks {
		add(task.Accounts)
	}
	if len(all) == 0 {
		return owners.Union(c.Caller.Accounts, nil)
	}
	return slices.Sorted(maps.Keys(all))
}

// Tools returns the one that is called, or those that made the call's tasks. Any task may be cancelled.
func Tools(c *call.Call, named Named) (tools []string) {
	if c.Operation.Tool != "" {
		return []string{c.Operation.Tool}
	}
	for _, task := range named.Tasks {
		if task.Tool != "" && !c.Operation.Cancels {
			tools = append(tools, task.Tool)
		}
	}
	return tools
}

func onTask(action, id string, task owners.Entry) Need {
	return Need{action: action, kind: "task", id: id, owner: &task.Owner, accounts: task.Accounts}
}

// ToRead returns what it takes to see a task in a list.
func ToRead(id string, task owners.Entry) Needs {
	return Needs{[]Need{onTask(read, id, task)}, []Need{onTask(fetchArtifacts, id, task)}}
}

// ToReplay returns what it takes to be given a task again by a retry.
func ToReplay(id string, task owners.Entry) Needs {
	return Needs{[]Need{onTask(replay, id, task)}, []Need{onTask(fetchArtifacts, id, task)}}
}

// ToRepeat returns what it takes to be given a stored answer about accounts that the retry does not concern.
func ToRepeat(accounts []string) Needs {
	return Needs{Required: []Need{{action: replay, accounts: accounts}}}
}

// ToReadPlaintext returns what it takes to be given, encrypted, what the guard would otherwise mask.
func ToReadPlaintext(route string, tools, accounts []string) []Need {
	needs := []Need{{action: readPlaintext, accounts: accounts}}
	for _, tool := range tools {
		needs = append(needs, Need{action: readPlaintext, kind: "tool", id: tool})
	}
	if len(tools) == 0 {
		needs[0].kind, needs[0].id = "route", route
	}
	return needs
}

// WithBound adds the accounts, customers and amounts that a call names, under its first action.
func (needs Needs) WithBound(op *call.Operation) Needs {
	first := &needs.Required[0]
	first.accounts = slices.Concat(first.accounts, owners.Besides(op.Accounts, first.accounts))
	needs.Required = append(needs.Required, onBound(first.action, Bound(op))...)
	return needs
}

// NeedsOfHTTP returns what a call on a plain route takes.
func NeedsOfHTTP(c *call.Call) Needs {
	return Needs{Required: []Need{{action: request, kind: "route", id: c.Route.Path}}}
}

// NeedsOfA2A returns what an A2A call takes, or nothing for an operation that it does not know.
func NeedsOfA2A(c *call.Call, named Named) Needs {
	id := c.Operation.Resource
	on := func(actions ...string) (needs []Need) {
		for _, action := range actions {
			needs = append(needs, onTask(action, id, named.Tasks[id]))
		}
		return needs
	}
	switch c.Operation.Name {
	case a2a.GetTask:
		return Needs{on(read), on(fetchArtifacts)}
	case a2a.CancelTask:
		return Needs{on(cancel), on(read, fetchArtifacts)}
	case a2a.SubscribeToTask:
		if _, resumes := c.Header["last-event-id"]; resumes {
			return Needs{on(subscribe, replay), on(fetchArtifacts)}
		}
		return Needs{on(subscribe), on(fetchArtifacts)}
	case a2a.ListTasks:
		return Needs{Required: []Need{{action: list, kind: "route", id: c.Route.Path}}}
	case a2a.SendMessage, a2a.SendStreamingMessage:
		return needsOfSend(c, named)
	case a2a.GetAgentCard, a2a.GetExtendedAgentCard:
		return Needs{Required: []Need{{action: discover, kind: "route", id: c.Route.Path}}}
	}
	return Needs{}
}

func needsOfSend(c *call.Call, named Named) Needs {
	send := Need{action: submit, kind: "route", id: c.Route.Path, accounts: Accounts(c, named)}
	if id := c.Operation.Resource; id != "" {
		send = Need{action: addInput, kind: "task", id: id, owner: new(named.Tasks[id].Owner), accounts: send.accounts}
	}
	needs := Needs{[]Need{send}, []Need{send}}
	needs.Full[0].action = fetchArtifacts
	for id, task := range named.Tasks { // the agent may quote whatever a message refers to
		if id != c.Operation.Resource {
			needs.Required = append(needs.Required, onTask(read, id, task), onTask(fetchArtifacts, id, task))
		}
	}
	return needs
}

// NeedsOfMCP returns what an MCP call takes, or nothing for a method that it does not know.
func NeedsOfMCP(c *call.Call, named Named) Needs { return Needs{Required: needsOfMCP(c, named)} }

func needsOfMCP(c *call.Call, named Named) (needs []Need) {
	op := &c.Operation
	onEachTask := func(actions ...string) []Need {
		for id, task := range named.Tasks {
			for _, action := range actions {
				needs = append(needs, onTask(action, id, task))
			}
		}
		return needs
	}
	switch op.Name {
	case mcp.CallTool:
		return []Need{{action: callTool, kind: "tool", id: op.Resource}}
	case mcp.GetPrompt:
		return []Need{{action: getPrompt, kind: "prompt", id: op.Resource}}
	case mcp.ReadResource:
		return []Need{{action: readResource, kind: "resource", id: op.Resource}}
	case mcp.Complete: // its values say what the prompt or the resource is about
		use := Need{action: readResource, kind: "resource", id: op.Completes.URI}
		if op.Completes.Prompt != "" {
			use = Need{action: getPrompt, kind: "prompt", id: op.Completes.Prompt}
		}
		return []Need{{action: list, kind: "route", id: c.Route.Path}, use}
	case mcp.GetTask: // the result is in it
		return onEachTask(read, fetchArtifacts)
	case mcp.UpdateTask:
		return onEachTask(addInput)
	case mcp.CancelTask:
		return onEachTask(cancel)
	case mcp.Listen:
		needs = []Need{{action: listen, kind: "route", id: c.Route.Path}}
		for _, uri := range op.Subscribes {
			needs = append(needs, Need{action: readResource, kind: "resource", id: uri})
		}
		return onEachTask(subscribe, fetchArtifacts)
	case mcp.Discover, mcp.Cancelled:
		return []Need{{action: discover, kind: "route", id: c.Route.Path}}
	}
	if _, lists := mcp.Lists[op.Name]; lists {
		return []Need{{action: list, kind: "route", id: c.Route.Path}}
	}
	return nil
}
