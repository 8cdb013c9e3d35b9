package pipeline

import (
	"github.com/qifeng-gateway/qifeng/internal/live/finder"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
)

// checkKeyStorage keeps an app with software keys to public reads. It may also find out which tools those are, and cancel what it began.
func checkKeyStorage(s *snapshot, listed classified) *call.Fault {
	c, op := listed.call, &listed.call.Operation
	looks := op.Name == mcp.Discover || op.Name == mcp.ListTools || op.Name == mcp.Listen && len(op.Tasks)+len(op.Subscribes) == 0
	switch {
	case looks, s.reaches(c, c.Listing.Class):
		return nil
	case !op.Cancels:
		return finder.FaultSoftwareKeys
	case listed.named.Tasks[op.Resource].Owner != c.Caller.Principal:
		return bindingOf(c.Route).unknownTask()
	}
	return nil
}

func (s *snapshot) reaches(c *call.Call, class call.Class) bool {
	return !s.config.Gateway.Partners[c.App.ID].PublicOnly() || class == call.OpenClass
}
