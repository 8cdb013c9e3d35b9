package mcp

import (
	"bytes"

	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
)

// ChangesToldOf returns the lists whose changes a server announces, by the result of Discover.
func ChangesToldOf(discovery []byte) (i Interest) {
	for _, list := range changingLists {
		if promises(jsonscan.Get(discovery, "capabilities"), list, "listChanged") {
			i.Lists = append(i.Lists, list)
		}
	}
	return i
}

// Request returns the gateway's own for such a subscription.
func (i Interest) Request() (header map[string]string, body []byte) {
	return ownRequest(Listen, call.Object{"notifications": i.filter()})
}

// OutdatedBy returns the methods whose lists a server's message says have changed.
func OutdatedBy(message []byte) (methods []string) {
	if !MayOutdate(message) {
		return nil
	}
	feature := listOf(jsonscan.TextAt(message, "method"))
	for method, list := range Lists {
		if list.feature == feature {
			methods = append(methods, method)
		}
	}
	return methods
}

// MayOutdate is a quick test, which is false for nearly all messages that outdate no list.
func MayOutdate(message []byte) bool { return bytes.Contains(message, []byte("_changed")) }
