package a2acodec

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
	"github.com/qifeng-gateway/qifeng/internal/protocol/a2arpc"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/transport/upstream"
)

// These match the paths of HTTP+JSON in lower case: anywhere, and below an interface, after a tenant or the "v1" of 0.3.
const restOperation = `/(message:|tasks(/|$)|extendedagentcard|v1/card)`

var (
	hasOperation = regexp.MustCompile(restOperation)
	isOperation  = regexp.MustCompile(`^(/[^/]+)?` + restOperation)
)

// Claims reports whether a plain route's request to the same server might reach the agent, at any interface
// in its card. Servers answer JSON-RPC at every path below their own, so there it is the body that tells.
func (c *Codec) Claims(ctx context.Context, request *upstream.Request, deadline time.Time) (bool, error) {
	path, _ := call.Beneath(request.Target, "/")
	mayBeRPC := a2arpc.MayBeCall(request.Header, request.Body)
	if !mayBeRPC && !hasOperation.MatchString(path) {
		return false, nil
	}
	known, err := c.current(ctx, &upstream.Request{Caller: request.Caller}, deadline)
	if err != nil {
		return false, err
	}
	reaches := func(binding a2a.Binding, path string) bool {
		rest, below := call.Beneath(request.Target, path)
		if binding.Transport == a2a.HTTPJSON {
			return below && isOperation.MatchString(rest)
		}
		return below && mayBeRPC && binding.Transport == a2a.JSONRPC
	}
	return known.blind && mayBeRPC || reaches(known.Binding, known.path) || slices.ContainsFunc(known.offered, func(i a2a.Interface) bool {
		path, plain := i.Path()
		public := i.Binding == a2a.REST && known.Binding == a2a.REST && !strings.HasPrefix(asFolder(path), known.path)
		return plain && !public && reaches(i.Binding, path)
	}), nil
}
