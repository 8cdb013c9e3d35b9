package pipeline

import (
	"github.com/qifeng-gateway/qifeng/internal/live/finder"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
)

// checkKeyStorage keeps an app with software keys to public reads. It may also find out which tools those are, and cancel what it began.
func checkKeyStorage(s *snapshot, c *call.Call) *call.Fault {
	op := &c.Operation
	looks := op.Name == mcp.Discover || op.Name == mcp.ListTools || op.Name == mcp.Listen && len(op.Tasks)+len(op.Subscribes) == 0
	if looks || op.Cancels || s.reaches(c, c.Listing.Class) {
		return nil
	}
	return finder.FaultSoftwareKeys
}

func (s *snapshot) reaches(c *call.Call, class call.Class) bool {
	return !s.config.Gateway.Partners[c.App.ID].PublicOnly() || class == call.Class{Level: call.Public, Impact: call.Read}
}
