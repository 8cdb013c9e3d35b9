package mcp

import (
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
)

const cacheScope, private = "cacheScope", `"private"`

// KeepPrivate returns a message whose result, if it is one that may be cached, no shared cache may keep.
func KeepPrivate(message []byte, method string) []byte {
	if method != ReadResource && !jsonscan.MayHave(message, "Scope") { // most messages, and a capital is quick to find
		return message
	}
	for _, holder := range []string{"result", "params"} { // a task has its tool's result in either
		if result := jsonscan.Get(message, holder, "result"); result != nil {
			message = splice(message, result, privately(result, false))
		}
	}
	if result := jsonscan.Get(message, "result"); result != nil {
		message = splice(message, result, privately(result, method == ReadResource && jsonscan.Get(result, "contents") != nil))
	}
	return message
}

// privately replaces every scope that some parser would find, and adds one where it is due.
func privately(result []byte, due bool) []byte {
	scopes, right := 0, 0
	for name, value := range jsonscan.Members(result) {
		if strings.EqualFold(string(name), cacheScope) {
			scopes++
		}
		if string(name) == cacheScope && string(value) == private {
			right++
		}
	}
	if scopes == right && (right > 0 || !due) {
		return result
	}
	return with(jsonscan.Without(result, cacheScope), cacheScope, []byte(private))
}
