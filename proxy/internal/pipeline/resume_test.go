package pipeline_test

import (
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/dev/devsetup"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/state/revocation"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

const keyedPost = "POST /http/pay"

func at(position string) []string {
	return []string{"Idempotency-Key", "k", call.PositionHeader, position}
}

// taped opens a recorded stream, and returns the position after its first event.
func (a agent) taped(first string) (stream, *testbed.Visit, envelope.Cursor) {
	a.t.Helper()
	opening := later(func() stream { return a.stream(keyedPost, "{}", at(call.PositionStart)...) })
	v := a.expect(keyedPost).Send(first)
	s := opening()
	position := testkit.Must(envelope.ParseCursor(testkit.Must(s.Head()).Headers[call.PositionHeader]))
	s.expect(a.t, first)
	position.Seq++
	return s, v, position
}

func TestAPositionOpensOnlyItsOwnCallersRequest(t *testing.T) {
	a := startAgent(t, testbed.Options{})
	_, _, position := a.taped("1")
	beyond, unknown := position, position
	beyond.Seq++
	unknown.Epoch[0]++
	for what, got := range map[string]string{
		"another app":      a.rival().whole(keyedPost, "{}", at(position.String())...),
		"another's cancel": a.rival().whole(keyedPost, "{}", at(call.PositionCancel+position.String())...),
		"another body":     a.whole(keyedPost, "[]", at(position.String())...),
		"another target":   a.whole(keyedPost+"s", "{}", at(position.String())...),
		"another key":      a.whole(keyedPost, "{}", "Idempotency-Key", "other", call.PositionHeader, position.String()),
		"beyond its end":   a.whole(keyedPost, "{}", at(beyond.String())...),
		"unknown":          a.whole(keyedPost, "{}", at(unknown.String())...),
	} {
		if !strings.HasPrefix(got, "410") {
			t.Errorf("%s: got %s", what, got)
		}
	}
	if got := a.whole(keyedPost, "{}", at("2")...); !strings.HasPrefix(got, "400") || a.Forwarded.Load() != 1 {
		t.Errorf("a malformed position got %s, and %d calls were forwarded", got, a.Forwarded.Load())
	}
}

func TestResumingShowsNoDigitThatTheGuardHid(t *testing.T) {
	a := startAgent(t, testbed.Options{Files: func(f testbed.Folder) {
		f.Edit(devsetup.GatewayFile, httpRoute, httpRoute+"    guard: {rules: ["+maskMobile+"]}\n")
	}})
	s, v, position := a.taped("it is 138123456") // which waits for a second, and then goes as it is
	_ = s.conn.Close()
	v.Send("78 ok")
	a.stream(keyedPost, "{}", at(position.String())...).expect(t, "** ok")
}

func TestARecordedStreamEndsAtItsUpstreamOnceItsCallerIsRevoked(t *testing.T) {
	a := startAgent(t, testbed.Options{})
	s, v, _ := a.taped("1")
	_ = s.conn.Close()
	a.revoke(revocation.App, devsetup.AppID)
	testkit.Eventually(t, "the upstream's request ends", func() bool { return v.Context().Err() != nil })
}
