package pipeline_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/dev/devsetup"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/state/audit"
	"github.com/qifeng-gateway/qifeng/internal/state/revocation"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

const keyedPost = "POST /http/pay"

func at(position string) []string {
	return []string{"Idempotency-Key", "k", call.PositionHeader, position}
}

// taped opens a recorded stream, and returns the position after its first event.
func (a agent) taped(first string, headers ...string) (stream, *testbed.Visit, envelope.Cursor) {
	a.t.Helper()
	opening := later(func() stream { return a.stream(keyedPost, "{}", append(at(call.PositionStart), headers...)...) })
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
	a.awaitCancelled(v)
}

func (a agent) awaitCancelled(v *testbed.Visit) {
	a.t.Helper()
	testkit.Eventually(a.t, "the upstream's request ends", func() bool { return v.Context().Err() != nil })
}

// What it recorded from then on would be under the old terms, and its caller could fetch that in any pieces.
func TestAReloadThatEndsAStreamEndsItsRecording(t *testing.T) {
	a := startAgent(t, testbed.Options{})
	s, v, position := a.taped("1")
	a.Folder.Edit(devsetup.GatewayFile, httpRoute, httpRoute+"    guard: {rules: ["+maskMobile+"]}\n")
	a.Reload()
	s.sees(t, "expired")
	a.awaitCancelled(v)
	a.stream(keyedPost, "{}", at(position.String())...).sees(t, "upstream_error")
}

func TestARecordingThatOutlastsItsStreamIsStillWatched(t *testing.T) {
	t.Parallel()
	for name, withdraw := range map[string]func(portal){
		"revoked": func(p portal) { p.revokeApp() },
		"reloaded": func(p portal) {
			p.Folder.Edit(devsetup.GatewayFile, httpRoute, httpRoute+"    guard: {rules: ["+maskMobile+"]}\n")
			p.Reload()
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := startPortal(t, byIntrospection, recheckEachSecond)
			token := p.token(nil)
			s, v, position := p.taped("1", p.shows(keyedPost, token)...)
			p.issuerDown.Store(true)
			s.sees(t, "unavailable")
			p.issuerDown.Store(false)
			v.Send("2")
			p.stream(keyedPost, "{}", append(at(position.String()), p.shows(keyedPost, token)...)...).expect(t, "2")
			withdraw(p)
			p.awaitCancelled(v)
		})
	}
}

// The codec's stream, unlike a socket, need not wake its reader when it is cancelled.
func TestRecordingsOfAnOlderServerEndAndAreAuditedOnceCancelled(t *testing.T) {
	t.Parallel()
	const calls = 12
	server := sdk.NewServer(&sdk.Implementation{Name: "bank"}, nil)
	server.AddTool(&sdk.Tool{Name: "pay", InputSchema: map[string]any{"type": "object"}}, func(ctx context.Context, r *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		_ = r.Session.NotifyProgress(ctx, &sdk.ProgressNotificationParams{ProgressToken: 1, Progress: 1})
		select {
		case <-ctx.Done():
		case <-t.Context().Done():
		}
		return nil, context.Canceled
	})
	handler := sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server }, &sdk.StreamableHTTPOptions{SessionTimeout: time.Minute})
	g := start(t, handler.ServeHTTP, testbed.Options{Probed: true})
	for i := range calls {
		s := g.open("POST", "/mcp", calling("pay", "{}"), "Content-Type", "application/json", "Accept", "application/json, text/event-stream",
			"Idempotency-Key", fmt.Sprint(i), call.PositionHeader, call.PositionStart)
		if testkit.Must(s.Head()).Headers[call.PositionHeader] == "" {
			t.Fatal("the stream is not recorded")
		}
	}
	agent{gateway: g}.revoke(revocation.App, devsetup.AppID)
	testkit.Eventually(t, "every call has its outcome", func() bool {
		return !slices.ContainsFunc(g.Audited(t, audit.Query{Tool: "pay"}, calls), func(r audit.Record) bool { return r.End == "" })
	})
}

func TestAnAppAtItsLimitsResumesItsStreamAndRecordsNoOther(t *testing.T) {
	a := startAgent(t, testbed.Options{Files: func(f testbed.Folder) {
		f.Edit(devsetup.GatewayFile, "streams: 100000, tasks: 100000", "streams: 1, tasks: 1")
	}})
	s, v, position := a.taped("1")
	v.Send("2")
	reopen := func(headers ...string) (s stream) { // the gateway takes a moment to notice the last one's leaving
		testkit.Eventually(t, "a stream is served", func() bool {
			s = a.stream(keyedPost, "{}", headers...)
			_, err := s.Head()
			return err == nil
		})
		return s
	}
	_ = s.conn.Close()
	s = reopen(at(position.String())...)
	s.expect(t, "2")
	_ = s.conn.Close()
	go func() { (<-a.puppet).Send("other") }()
	s = reopen("Idempotency-Key", "other", call.PositionHeader, call.PositionStart)
	if s.expect(t, "other"); testkit.Must(s.Head()).Headers[call.PositionHeader] != "" {
		t.Error("a second stream is recorded")
	}
}

func TestAResumedResultIsDecidedOnTheTaskThatItMade(t *testing.T) {
	a, policy := startGoverned(t, time.Hour)
	const progress = `{"method":"notifications/progress"}`
	opening := later(func() stream { return a.stream("POST /mcp", toolCall, at(call.PositionStart)...) })
	a.expect("POST /mcp").Send(progress, madeTask)
	s := opening()
	position := testkit.Must(envelope.ParseCursor(testkit.Must(s.Head()).Headers[call.PositionHeader]))
	s.sees(t, "0 "+progress, "0 "+madeTask, "complete")
	a.stream("POST /mcp", toolCall, at(position.String())...).sees(t, "0 "+progress, "0 "+madeTask, "complete")

	for _, resource := range []string{"task:m", fmt.Sprintf("stream:%x", position.Epoch)} {
		a.Audited(t, audit.Query{Resource: resource}, 2)
	}
	for _, action := range []string{"replay task m", "fetch_artifacts task m"} {
		policy.refuse(action)
		a.refuses("403 "+call.CodeDenied, "POST /mcp", toolCall, at(position.String())...)
	}
}
