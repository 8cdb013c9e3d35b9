package pipeline_test

import (
	"context"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/auth/policy"
	"github.com/qifeng-gateway/qifeng/internal/dev/devsetup"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
)

const (
	httpRoute  = "  - path: /http/\n"
	mcpRoute   = "  - path: /mcp\n"
	a2aRoute   = "  - path: /a2a/\n"
	asL3       = "    class: {level: A2, impact: L3}\n"
	toolsFile  = "tools.yaml"
	payIsRead  = "{tools: [pay], class: {level: A2, impact: L1}}"
	maskMobile = "{detect: [mobile], action: mask}"
)

// startReloadable has a catalogue and a guard on the MCP route.
func startReloadable(t *testing.T, recheck time.Duration) agent {
	return startAgent(t, testbed.Options{Files: func(f testbed.Folder) {
		f.Write(toolsFile, "catalogue: ["+payIsRead+"]\n")
		f.Edit(devsetup.GatewayFile, "\npolicy:", "\npolicy:\n  recheck_interval: "+recheck.String())
		f.Edit(devsetup.GatewayFile, mcpRoute, mcpRoute+"    catalogue: {tools: tools.yaml}\n    guard: {rules: ["+maskMobile+"]}\n")
	}})
}

func TestAReloadEndsTheStreamsThatItWouldNotServeAlike(t *testing.T) {
	t.Parallel()
	const yaml, toolStream, plainStream = devsetup.GatewayFile, "POST /mcp", "GET /http/x?account=A"
	for name, c := range map[string]struct{ request, file, old, changed, ending string }{
		"route removed":    {plainStream, yaml, httpRoute, "  - path: /other/\n", "denied"},
		"method removed":   {plainStream, yaml, "[GET, POST]", "[POST]", "denied"},
		"route made L3":    {plainStream, yaml, httpRoute, httpRoute + asL3, "denied"},
		"tool made L3":     {toolStream, toolsFile, "L1", "L3", "denied"},
		"tool for others":  {toolStream, toolsFile, "[pay],", "[pay], for: {roles: [manager]},", "denied"},
		"route carved out": {plainStream, yaml, httpRoute, "  - {path: /http/x, kind: http, methods: [GET], upstream: 'http://127.0.0.1:1'}\n" + httpRoute, "expired"},
		"route reclassed":  {plainStream, yaml, httpRoute, httpRoute + "    class: {level: A1, impact: L1}\n", "expired"},
		"tool reclassed":   {toolStream, toolsFile, "L1", "intent", "expired"},
		"account bound":    {plainStream, yaml, httpRoute, httpRoute + "    bind: {accounts: ['?account']}\n", "expired"},
		"encryption on":    {toolStream, yaml, "encrypt: false", "encrypt: true", "expired"},
		"guard added":      {plainStream, yaml, httpRoute, httpRoute + "    guard: {rules: [" + maskMobile + "]}\n", "expired"},
		"guard tightened":  {toolStream, yaml, "action: mask", "action: block", "expired"},
		"path guarded":     {toolStream, yaml, maskMobile, maskMobile + ", {paths: [income], action: mask}", "expired"},
		"progress only":    {toolStream, yaml, "guard: {", "guard: {progress_only: true, ", "expired"},
	} {
		t.Run(name, func(t *testing.T) {
			a := startReloadable(t, time.Minute) // no recheck is due
			s, v := a.opened(c.request, map[string]string{toolStream: toolCall}[c.request])
			a.Folder.Edit(c.file, c.old, c.changed)
			a.Reload()
			v.Send(`"13812345678"`)
			s.sees(t, c.ending)
		})
	}
}

func TestAReloadSparesTheStreamsThatItDoesNotConcern(t *testing.T) {
	a := startReloadable(t, quickRecheck)
	tool, toolsUpstream := a.opened("POST /mcp", toolCall)
	task, agentsUpstream := a.running()
	barred, _ := a.opened(plainGet, "")
	a.Folder.Edit(toolsFile, payIsRead, payIsRead+", {tools: [transfer], class: {level: A2, impact: L3}}")
	a.Folder.Edit(devsetup.GatewayFile, maskMobile, "{detect: [card], action: block, tools: [transfer]}, "+maskMobile)
	a.Folder.Edit(devsetup.GatewayFile, mcpRoute, mcpRoute+"    concurrency: 7\n    max_rounds: 2\n")
	a.Folder.Edit(devsetup.GatewayFile, httpRoute, httpRoute+asL3)
	a.Reload()
	barred.sees(t, "denied")
	time.Sleep(2 * quickRecheck)
	toolsUpstream.Send(`"13812345678"`)
	tool.sees(t, `0 "138****5678"`)
	agentsUpstream.Send(chunk("t", "x"))
	task.sees(t, "2 "+chunk("t", "x"))
}

func TestAStreamKeepsItsProtectionThroughALaxerReload(t *testing.T) {
	a := startReloadable(t, quickRecheck)
	s, v := a.opened("POST /mcp", toolCall)
	for _, edit := range [][2]string{{"guard: {", "guard: {binary: pass, "}, {"[" + maskMobile, "[{detect: [mobile], action: mask, tools: [other]}"}} {
		a.Folder.Edit(devsetup.GatewayFile, edit[0], edit[1])
		a.Reload()
	}
	v.Send(`"13812345678"`)
	s.sees(t, `0 "138****5678"`)
}

func TestATaskOutlastsAReloadThatEndsItsStream(t *testing.T) {
	a := startReloadable(t, quickRecheck)
	s, v := a.send(newTask, of(working))
	cursor := s.sees(t, "1 "+working)
	a.Folder.Edit(devsetup.GatewayFile, a2aRoute, a2aRoute+"    guard: {rules: ["+maskMobile+"]}\n")
	a.Reload()
	s.sees(t, "expired")
	v.Send(chunk("t", "call 13812345678."))
	a.resume(cursor).sees(t, "2 "+chunk("t", "call 138****5678."))
}

func TestAReloadHoldsOpenStreamsToTheNewIssuer(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ old, changed, ending string }{
		"audience": {"audience: agents", "audience: others", "denied"},
		"channel":  {"issuer: bank\n", "issuer: bank\n    channel: counter\n", "expired"},
	} {
		t.Run(name, func(t *testing.T) {
			p := startPortal(t, byJWKS, recheckEachSecond)
			s, _, _ := p.startsTask(p.token(nil))
			p.Folder.Edit(devsetup.GatewayFile, c.old, c.changed)
			p.Reload()
			s.sees(t, c.ending)
		})
	}
}

func TestAStreamEndsWithThePeriodOfItsEncryptionKey(t *testing.T) {
	a := startAgent(t, testbed.Options{Encrypt: true, Files: recheckEachSecond})
	s, _ := a.opened(plainGet, "")
	const key = "public_key: partner/enc.pub.pem"
	a.Folder.Edit(devsetup.GatewayFile, key, key+"\n        not_after: 2020-01-01T00:00:00Z")
	a.Reload()
	s.sees(t, "expired")
}

func TestABodyThatComesAfterAReloadMeetsTheNewConfig(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		old, changed string
		status       int
	}{
		{httpRoute, httpRoute + asL3, http.StatusForbidden},
		{"id: " + devsetup.AppID, "id: another", envelope.UnknownKey.Status()},
	} {
		g := start(t, echo, testbed.Options{})
		r, conn := g.sign("POST", "/http/x", "body"), g.dial()
		if status := conn.Send(r.Head("Expect: 100-continue", "Content-Length: 4")).StatusCode; status != http.StatusContinue {
			t.Fatalf("got %d", status)
		}
		g.Folder.Edit(devsetup.GatewayFile, c.old, c.changed)
		g.Reload()
		if status := conn.Send(r.Body).StatusCode; status != c.status || g.Forwarded.Load() > 0 {
			t.Errorf("%s: got %d, and %d forwarded", strings.TrimSpace(c.changed), status, g.Forwarded.Load())
		}
	}
}

// A gatedPolicy says when it is asked, and answers when it is told to.
type gatedPolicy struct {
	policy.PDP
	gate chan struct{}
}

func (p gatedPolicy) Decide(ctx context.Context, questions []policy.Question) ([]policy.Decision, error) {
	p.gate <- struct{}{}
	<-p.gate
	return p.PDP.Decide(ctx, questions)
}

func TestACallThatAReloadOvertakesInItsChecksIsNotForwarded(t *testing.T) {
	gate := make(chan struct{})
	g := start(t, echo, testbed.Options{Policy: func(pdp policy.PDP) policy.PDP { return gatedPolicy{pdp, gate} }})
	answer := later(func() *http.Response { return g.dial().Send(g.sign("POST", "/http/x", "body").Wire()) })
	<-gate
	g.Folder.Edit(devsetup.GatewayFile, httpRoute, httpRoute+asL3)
	g.Reload()
	gate <- struct{}{}
	if status := answer().StatusCode; status != http.StatusForbidden || g.Forwarded.Load() > 0 {
		t.Errorf("got %d, and %d forwarded", status, g.Forwarded.Load())
	}
}
