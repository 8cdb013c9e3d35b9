package pipeline_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/emmansun/gmsm/sm3"
	"github.com/gowebpki/jcs"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/dev/devsetup"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/state/audit"
	"github.com/qifeng-gateway/qifeng/internal/state/revocation"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

// auditText returns the log as it is on disk.
func (g gateway) auditText() (text string) {
	for _, path := range testkit.Must(filepath.Glob(filepath.Join(g.Config.Audit.Dir, "*", "*.jsonl"))) {
		text += string(testkit.Must(os.ReadFile(path)))
	}
	return text
}

func sealedHash(t *testing.T, seal []byte) string {
	var record struct {
		ChainHash string `json:"chain_hash"`
	}
	if err := json.Unmarshal(seal, &record); err != nil || record.ChainHash == "" {
		t.Fatalf("%s is no seal: %v", seal, err)
	}
	return record.ChainHash
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestAuditHasTheIntentBeforeTheUpstreamHasTheCall(t *testing.T) {
	a, policy := startGoverned(t, time.Hour, func(c *config.Gateway) { c.Routes[2].Class = call.Class{Level: call.AccountData, Impact: call.Draft} })
	request, conn := a.sign("POST", "/http/loans?account=A&pin=secret", "secret"), a.dial()
	seal := later(func() string { return conn.Send(request.Wire()).Header.Get("Bank-Seal") })
	v := a.expect("POST /http/loans?account=A&pin=secret")
	if text := a.auditText(); !strings.Contains(text, request.Digest().String()) || strings.Contains(text, "outcome") {
		t.Errorf("the log has %s", text)
	}
	v.Answer(201, `"secret"`)

	r := a.Audited(t, audit.Query{Request: request.Digest().String()}, 1)[0]
	equal(t, r.Call, audit.Call{
		Request: request.Digest().String(), App: devsetup.AppID, Key: request.KeyID.String(), Tenant: "acme", Subject: "service:demo-agent",
		Channel: grantOf(a.Config.Gateway, devsetup.AppID).Caller.Channel, Address: "127.0.0.1",
		Route: "/http/", Operation: "POST", Resources: of("account:A", "path:/http/loans"),
		Level: "A2", Impact: "L2", Policy: policy.Version(), Decision: audit.Allow,
	})
	equal(t, r.Outcome, audit.Outcome{Status: 201, ChainHash: sealedHash(t, testkit.Must(base64.StdEncoding.DecodeString(seal())))})
	if text := a.auditText(); r.Result != audit.Received || strings.Contains(text, "secret") {
		t.Errorf("the result is %s, and the log has %s", r.Result, text)
	}
}

func TestAuditNamesResourcesAndNoPayloads(t *testing.T) {
	a, _ := startGoverned(t, time.Hour)
	a.waitingTask(about("B"))
	a.answered(getTask, "", 200, testbed.BareTask("t", "INPUT_REQUIRED"))
	for method, params := range map[string]string{
		"tools/call":     `{"name":"pay","arguments":{"account":"A","memo":"secret"}}`,
		"prompts/get":    `{"name":"greet","arguments":{"whom":"secret"}}`,
		"resources/read": `{"uri":"https://me:secret@bank/report?of=secret#secret"}`,
	} {
		a.answered("POST /mcp", testbed.MCP(1, method, params), 200, `{"jsonrpc":"2.0","id":1,"result":{"text":"secret"}}`)
	}
	got := map[string]string{}
	for _, r := range a.Audited(t, audit.Query{}, 5) {
		got[r.Operation] = fmt.Sprint(r.Tool, r.Resources)
	}
	equal(t, got, map[string]string{
		"SendStreamingMessage": "[account:B context:c-t task:t]", "GetTask": "[account:B task:t]",
		"tools/call": "pay[account:A]", "prompts/get": "[account:A account:B prompt:greet]", "resources/read": "[uri:https://bank/report]",
	})
	if text := a.auditText(); strings.Contains(text, "secret") {
		t.Errorf("the log has %s", text)
	}
}

func TestAuditSaysHowFarAStreamGot(t *testing.T) {
	for _, ending := range of("complete", "denied", audit.Aborted) {
		t.Run(ending, func(t *testing.T) {
			a, policy := startGoverned(t, quickRecheck)
			request, conn := a.sign("GET", "/http/x", ""), a.dial()
			var wire testkit.Log
			read := later(func() error { _, err := io.Copy(&wire, conn.Send(request.Wire()).Body); return err })
			v := a.expect("GET /http/x").Send("first", "second")
			testkit.Eventually(t, "both have come", func() bool {
				return strings.Contains(wire.String(), "second") && strings.HasSuffix(wire.String(), "}\n\n")
			})
			want := audit.Outcome{Status: 200, End: ending, Events: 2}
			switch ending {
			case "complete":
				v.Close()
			case "denied":
				policy.refuse("")
			default:
				_ = conn.Close()
			}
			_ = read()
			text := wire.String()
			want.ChainHash = sealedHash(t, []byte(text[strings.LastIndex(text, `{"chain_hash"`):]))
			r := a.Audited(t, audit.Query{Results: []audit.Result{audit.Received}}, 1)[0]
			if ending == "denied" && strings.HasPrefix(r.Detail, "the policy refuses") {
				want.Detail, want.Rules = r.Detail, r.Rules
			}
			if equal(t, r.Outcome, want); ending == "denied" && r.Detail == "" {
				t.Error("the denial is not explained")
			}
		})
	}
}

func TestAuditListsAuthenticatedRefusalsAndCountsTheRest(t *testing.T) {
	a := startAgent(t, testbed.Options{
		Files: func(f testbed.Folder) {
			f.Write("policy.cedar", `permit (principal, action, resource); @id("no-posting") forbid (principal, action, resource) when { context.operation == "POST" };`)
		},
		Config: func(c *config.Gateway) { c.Routes[1].Class = call.Class{Level: call.AccountData, Impact: call.Binding} },
	})
	a.refuses("403 denied", "POST /http/x", "")
	a.Audited(t, audit.Query{}, 1) // an entry follows its answer, so the next call's could overtake it
	a.refuses("403 L3_REFUSED", wholeSend, newTask)
	a.Audited(t, audit.Query{}, 2)
	a.refuses("404 no_route", "GET /nowhere?secret", "")
	for range 3 {
		equal(t, a.dial().Send(a.as("stranger").sign("GET", "/http/x", "").Wire()).StatusCode, 401)
	}
	a.Stop()

	var got []string
	for _, r := range a.Audited(t, audit.Query{}, 3) {
		got = append(got, fmt.Sprintln(r.Result, r.Decision, r.Status, r.Code, r.Rules, r.Alert, r.Resources, len(r.ChainHash)))
	}
	equal(t, got, of(
		"refused refuse 403 denied [no-posting] false [path:/http/x] 64\n",
		"refused refuse 403 l3_refused [] true [] 64\n",
		"refused refuse 404 no_route [] false [path:/nowhere] 64\n"))
	var counted uint64
	testkit.Must(a.AuditLog().Verify(func(_ *audit.Chain, e *audit.Entry) error {
		for _, count := range e.Counts {
			counted += count
		}
		return nil
	}))
	if text := a.auditText(); counted != 3 || strings.Contains(text, "stranger") {
		t.Errorf("%d were counted in %s", counted, text)
	}
}

func TestAuditSaysWhoReceivedResultsFromAVersionOfATool(t *testing.T) {
	c := startCatalogued(t, true)
	c.gives("200 1.00", calling("balance", `{"customer":"C","account":"A","amount":"7654.32"}`))
	c.Audited(t, audit.Query{Tool: "balance"}, 1) // an outcome follows its answer, so the next call's could overtake it
	c.gives("200 bad_arguments", calling("balance", `{"customer":"C","days":91}`))
	c.Audited(t, audit.Query{Tool: "balance"}, 2)
	c.gives("200 1.00", calling("rates", `{}`))
	c.set(func() { c.result = `{"content":[],"structuredContent":{}}` })
	c.gives("502 upstream_error", calling("balance", `{"customer":"D"}`))

	records := c.Audited(t, audit.Query{Tool: "balance"}, 3)
	served, broken := records[0], records[2]
	equal(t, of(served.Level, served.Impact), of("A2", "L1"))
	equal(t, served.Resources, of("account:A", "customer:C"))
	canonical := testkit.Must(jcs.Transform([]byte(balance)))
	equal(t, served.Definition, fmt.Sprintf("%x", sm3.Sum(canonical)))
	if served.Catalogue == "" || !broken.Alert || strings.Contains(c.auditText(), "7654.32") {
		t.Errorf("the log has %s", c.auditText())
	}
	recipients, _, err := c.AuditLog().Recipients(audit.Query{Definition: served.Definition})
	if err != nil || len(recipients) != 1 || recipients[0].Received != 1 {
		t.Errorf("got %v, %v", recipients, err)
	}
}

func TestAuditNamesTheGuardsRule(t *testing.T) {
	a := startAgent(t, guarded("http", "{rules: [{paths: [pin], action: block}]}"))
	a.answered("GET /http/x", "", 200, `{"pin":1}`)
	s, v := a.opened("GET /http/x", "")
	v.Send(`{"pin":1}`)
	s.sees(t, "denied")
	for _, r := range a.Audited(t, audit.Query{}, 2) {
		equal(t, r.Rules, of("routes[2].guard.rules[0]"))
	}
}

func TestAuditHasARepeatedResultToo(t *testing.T) {
	a := startAgent(t, testbed.Options{})
	key := of("Idempotency-Key", "k")
	equal(t, a.answered("POST /http/x", "", 200, "{}", key...), a.whole("POST /http/x", "", key...))
	a.Audited(t, audit.Query{Results: []audit.Result{audit.Received}}, 2)
}

func TestAuditHasTheGatewaysOwnCancellations(t *testing.T) {
	for state, want := range map[string]audit.Outcome{"CANCELED": {End: audit.Stopped}, "COMPLETED": {End: audit.Reconciling, Alert: true}} {
		t.Run(state, func(t *testing.T) {
			a := startAgent(t, testbed.Options{})
			a.running()
			a.revoke(revocation.App, devsetup.AppID)
			v := a.expect(cancelTask)
			if text := a.auditText(); !strings.Contains(text, `"decision":"recall"`) {
				t.Errorf("the log has %s", text)
			}
			v.Answer(200, testbed.BareTask("t", state))
			r := a.Audited(t, audit.Query{Resource: "task:t", App: devsetup.AppID}, 2)
			equal(t, r[slices.IndexFunc(r, func(r audit.Record) bool { return r.Decision == audit.Recall })].Outcome, want)
		})
	}
}

func TestCallsAreRefusedWhileTheAuditLogCannotBeWritten(t *testing.T) {
	a := startAgent(t, testbed.Options{})
	move := func(from, to string) {
		if err := os.Rename(from, to); err != nil {
			t.Fatal(err)
		}
	}
	open, v := a.opened("GET /http/stream", "")
	dir := a.Config.Audit.Dir
	move(dir, dir+".away")
	a.refuses("503 the audit log cannot answer", "GET /http/x", "")
	a.refuses("503 the audit log cannot answer", "GET /http/x", "")
	a.Log.Await(t, "ALERT: the audit log cannot be written")
	v.Close()
	open.sees(t, "complete")

	move(dir+".away", dir)
	a.Log.Await(t, "can be written again")
	equal(t, a.answered("GET /http/x", "", 200, "{}"), "200 {}")
	statuses := map[int]int{}
	for _, r := range a.Audited(t, audit.Query{}, 4) {
		statuses[r.Status]++
	}
	equal(t, statuses, map[int]int{200: 2, 503: 2})
}
