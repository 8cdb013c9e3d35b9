package mcp_test

import (
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
)

func TestAScopeIsMadePrivateHoweverItsNameIsWritten(t *testing.T) {
	for _, name := range []string{"cacheScope", `cache\u0053cope`} {
		got := mcp.KeepPrivate([]byte(`{"id":1,"result":{"`+name+`":"public"}}`), mcp.ListTools)
		if string(got) != `{"id":1,"result":{"cacheScope":"private"}}` {
			t.Errorf("got %s", got)
		}
	}
}
