package pipeline_test

import (
	"strings"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
)

func TestATaskThatIsAnsweredAfterItsCallersTimeoutIsKnown(t *testing.T) {
	a := startAgent(t, limits(func(l *config.Limits) { l.UpstreamTimeout.Duration = 3 * time.Second }))
	got := later(func() string { return a.whole(wholeSend, newTask, keyed...) })
	slow := a.expect(wholeSend)
	if got := got(); !strings.HasPrefix(got, "504") {
		t.Fatalf("got %s", got)
	}
	slow.Answer(200, task("t", "COMPLETED"))
	a.refuses("200 COMPLETED", wholeSend, newTask, keyed...)
	if got := a.answered(getTask, "", 200, testbed.BareTask("t", "COMPLETED")); !strings.HasPrefix(got, "200") {
		t.Errorf("got %s", got)
	}
}
