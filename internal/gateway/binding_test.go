package gateway_test

import (
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/plain"
	"github.com/qifeng-gateway/qifeng/internal/testbed"
)

// novel decodes as plain HTTP does, and has no binding.
type novel struct{ plain.Protocol }

func TestAProtocolWithoutABindingIsRefused(t *testing.T) {
	g := start(t, echo, testbed.Options{Config: func(c *config.Gateway) {
		c.Routes[2].Protocol = novel{c.Routes[2].Protocol.(plain.Protocol)}
	}})
	if head, body := g.call("POST", "/http/a", "{}"); head.Status != 501 || g.Forwarded.Load() != 0 {
		t.Errorf("%d %s, with %d forwarded", head.Status, body, g.Forwarded.Load())
	}
}
