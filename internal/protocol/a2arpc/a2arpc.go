// Package a2arpc translates between the HTTP+JSON binding of A2A 1.0, which is
// signed, and JSON-RPC of A2A 1.0 and 0.3. The adapter uses it for its clients, and
// the gateway for its upstreams. It splices raw JSON, so content keeps its bytes.
package a2arpc

import (
	"slices"

	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
)

// A Dialect is the JSON-RPC binding of one version.
type Dialect struct {
	a2a.Binding
	// ExtensionsHeader is its name for A2A-Extensions.
	ExtensionsHeader string

	methods map[string]string // by operation
	// pushMethods are known only to be refused.
	pushMethods []string
}

// The dialects.
var (
	Current = &Dialect{
		Binding: a2a.RPC, ExtensionsHeader: a2a.ExtensionsHeader,
		methods: map[string]string{
			a2a.SendMessage: a2a.SendMessage, a2a.SendStreamingMessage: a2a.SendStreamingMessage,
			a2a.GetTask: a2a.GetTask, a2a.CancelTask: a2a.CancelTask, a2a.SubscribeToTask: a2a.SubscribeToTask,
			a2a.ListTasks: a2a.ListTasks, a2a.GetExtendedAgentCard: a2a.GetExtendedAgentCard,
		},
		pushMethods: []string{"CreateTaskPushNotificationConfig", "GetTaskPushNotificationConfig", "ListTaskPushNotificationConfigs", "DeleteTaskPushNotificationConfig"},
	}
	Older = &Dialect{
		Binding: a2a.OlderRPC, ExtensionsHeader: "x-a2a-extensions",
		methods: map[string]string{
			a2a.SendMessage: "message/send", a2a.SendStreamingMessage: "message/stream",
			a2a.GetTask: "tasks/get", a2a.CancelTask: "tasks/cancel", a2a.SubscribeToTask: "tasks/resubscribe",
			a2a.GetExtendedAgentCard: "agent/getAuthenticatedExtendedCard",
		},
		pushMethods: []string{"tasks/pushNotificationConfig/set", "tasks/pushNotificationConfig/get", "tasks/pushNotificationConfig/list", "tasks/pushNotificationConfig/delete"},
	}
)

// DialectOf returns nil for a binding that is not one of the two.
func DialectOf(binding a2a.Binding) *Dialect {
	switch binding {
	case Current.Binding:
		return Current
	case Older.Binding:
		return Older
	}
	return nil
}

// lookUp returns the dialect that has a method, or nil. A method for push notifications has no operation.
func lookUp(method string) (_ *Dialect, operation string) {
	for _, d := range []*Dialect{Current, Older} {
		for operation, name := range d.methods {
			if name == method {
				return d, operation
			}
		}
		if slices.Contains(d.pushMethods, method) {
			return d, ""
		}
	}
	return nil, ""
}
