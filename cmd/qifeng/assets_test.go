package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

const (
	slowQuery = "domains/database/skills/slow-query"
	lateBatch = "apps/loans/skills/late-batch"
	shardMap  = "apps/ledger/knowledge/shard-map"
)

// A librarian has the official MCP client at the registry, and gives its commands.
type librarian struct{ mcpAgent }

func newLibrary(t *testing.T, edits ...string) librarian {
	b := newServices(t, "assets").edit(edits...)
	b.run("assets", "publish", b.Path("sample-assets"), "--now")
	return librarian{b.start().connect("/assets/mcp")}
}

func (l librarian) command(exit int, complaint string, args ...string) string {
	l.t.Helper()
	return launch(l.t, append(append([]string{"assets"}, args...), "-c", l.Config(0))...).expectExit(l.t, exit, complaint).stdout.String()
}

func (l librarian) save(name, text string) {
	succeed(l.t, os.MkdirAll(filepath.Dir(l.Path(name)), 0o700))
	succeed(l.t, os.WriteFile(l.Path(name), []byte(text), 0o600))
}

func (l librarian) revise(file, old, replacement string, flags ...string) {
	l.t.Helper()
	succeed(l.t, l.Edit("sample-assets/"+file, old, replacement))
	l.command(0, "", append([]string{"publish", l.Path("sample-assets")}, flags...)...)
}

func (l librarian) begin(arguments changes) string {
	return l.use("open_session", arguments).is(l.t, "ok").get("session")
}

func (l librarian) load(session, id string) reply {
	return l.use("load_asset", changes{"session": session, "id": id})
}

func (l librarian) direct(old, replacement string) {
	succeed(l.t, l.Edit("directory.yaml", old, replacement))
	succeed(l.t, l.Assets.Reload(l.t.Context(), "config reloaded"))
}

func (l librarian) rates(session string) reply {
	return replyOf(open(http.DefaultClient, "GET", "http://"+l.Partner.Address+"/http/rates", "", "Qifeng-Session", session))
}

func TestStandardSkillsArePublishedFoundLoadedPulledAndRevoked(t *testing.T) {
	t.Parallel()
	b := newServices(t, "assets").edit("asset-tools.yaml}", "asset-tools.yaml, pins: pins.json, closed: true}\n    class: {level: A2, impact: L1}")
	b.run("tools", "pin", "--route", "/assets/mcp")
	l := librarian{b.start().connect("/assets/mcp")}
	matches(t, l.run("check"), "ok +route /assets/mcp")
	l.save("skills/fx/SKILL.md", "\ufeff---\r\nname: fx\r\ndescription: >\r\n  查询汇率异常\r\nlicense: MIT\r\n---\r\nCard 6222021234567890128. See [more](references/more.md).\r\n")
	l.save("skills/fx/references/more.md", "More.")
	l.save("skills/fx/scripts/run.py", "")
	for i := range 60 {
		l.save(fmt.Sprintf("skills/s%d/SKILL.md", i), fmt.Sprintf("---\nname: s%d\ndescription: topic%[1]d\n---\n", i))
	}
	matches(t, launch(t, "assets", "check", l.Path("skills"), "--json").expectExit(t, 1, "conflict/script").stdout.String(), `^\{"file":".*run.py","line":1,"rule":"conflict/script","problem":".+","remedy":".+"`)
	l.command(1, "conflict/script", "publish", l.Path("skills"), "--now")
	matches(t, l.command(0, "", "list", "--json"), "^$")
	succeed(t, os.RemoveAll(l.Path("skills/fx/scripts")))
	matches(t, launch(t, "assets", "check", l.Path("skills/fx")).expectExit(t, 0, "").stdout.String(), "^1 assets pass")
	l.command(0, "", "publish", l.Path("skills"))
	l.use("find_assets", changes{"query": "汇率"}).is(t, `ok \{"assets":\[\]`)
	l.command(0, "", "publish", l.Path("skills"), "--now")
	matches(t, l.command(0, "", "publish", l.Path("skills")), "already")

	older, session := l.begin(nil), l.begin(nil)
	l.use("find_assets", changes{"query": "汇率不对"}).is(t, `ok \{"assets":\[\{"description":"查询汇率异常","id":"apps/loans/skills/fx"`)
	l.load("", "apps/loans/skills/fx").is(t, `ok .*"files":\["references/more.md"\].*Card 6222021234567890128.*"version":1`)
	var uris []string
	for resource, err := range l.agent.Resources(t.Context(), nil) {
		succeed(t, err)
		uris = append(uris, resource.URI)
	}
	if read := testkit.Must(l.agent.ReadResource(t.Context(), &mcp.ReadResourceParams{URI: uris[0] + "/references/more.md"})); len(uris) != 61 || read.Contents[0].Text != "More." {
		t.Errorf("%v: %v", uris, read.Contents[0])
	}

	tools := l.connect("/mcp")
	tools.use("loan_limit", changes{"customer": "0571-001"}).is(t, "ok")
	matches(t, l.command(0, "", "revoke", "FX", "--reason", "harmful"), "revoked: apps/loans/skills/fx@1\n.*\n"+session+" +demo-partner +service:demo-agent .* ended\n$")
	testkit.Eventually(t, "its tool calls are refused", func() bool {
		return strings.Contains(string(tools.use("loan_limit", changes{"customer": "0571-001"})), "now revoked")
	})
	fresh := l.begin(nil)
	l.rates(fresh).is(t, "200")
	for _, named := range []string{"", session, older, fresh[:40] + "AAAAAAAA"} {
		l.rates(named).is(t, "403")
	}
	l.awaitAudit(`"session":"`+fresh, "/http/")
	l.awaitAudit(`"candidates":["apps/loans/skills/fx@1"]`)
	l.command(1, "has been revoked", "publish", l.Path("skills"), "--now")
	matches(t, l.command(0, "", "clear", session), "may again call")
	testkit.Eventually(t, "it may call again", func() bool { return strings.HasPrefix(string(l.rates("")), "200") })
	l.rates(session).is(t, "403")
}

func TestAPulledFolderIsVerifiedOffline(t *testing.T) {
	t.Parallel()
	l := newLibrary(t)
	partner := func(verb string) *process {
		return launch(t, "assets", verb, l.Path("pulled"), "-c", l.Path("adapter.yaml"))
	}
	partner("pull").expectExit(t, 0, "")
	matches(t, l.read("pulled/skills/slow-query/SKILL.md"), "<!-- begin extension layer=app id=apps/loans/extensions/tables -->\nIn loans")
	l.command(0, "", "revoke", "tables")
	partner("pull").expectExit(t, 0, "")
	matches(t, l.read("pulled/skills/slow-query/SKILL.md"), `checklist.md\).$`)
	succeed(t, l.Stop())
	partner("verify").expectExit(t, 0, "")
	l.save("pulled/skills/mine/SKILL.md", "Mine.")
	partner("pull").expectExit(t, 2, "is not replaced")
	succeed(t, os.RemoveAll(l.Path("pulled/skills/mine")))
	succeed(t, l.Edit("pulled/AGENTS.md", "nothing", "anything"))
	partner("verify").expectExit(t, 1, "has been changed")
	succeed(t, l.Edit("pulled/.qifeng-assets.json", "nothing", "anything"))
	partner("verify").expectExit(t, 1, "does not match its digest")
	succeed(t, l.Edit("pulled/.qifeng-assets.json", "anything", "nothing"))
	succeed(t, l.Edit("pulled/.qifeng-assets.json", `"version":1`, `"version":2`))
	partner("verify").expectExit(t, 1, "not what the bank sealed")
}

func TestAReleaseGoesThroughReviewAndEachChannel(t *testing.T) {
	t.Parallel()
	l := newLibrary(t, "services.db", testkit.StartPostgres(t).URL, "grace: 14d", "grace: 14d\n    evaluator: [sh, -c, 'grep -q Guess && echo 0 || echo 1']")
	launch(t, "key", "generate", l.Path("bob")).expectExit(t, 0, "")
	l.direct("platform_owners:", "people: [{name: bob, key: bob.pub.pem}]\nplatform_owners:")
	l.direct("    callers:\n", "    callers:\n      - {app: demo-partner, subject: '*', environment: shadow, channel: shadow}\n      - {app: demo-partner, subject: '*', environment: canary, channel: canary}\n")
	l.use("open_session", nil).is(t, "refused conflicting_scope")
	versions := func() (numbers string) {
		for _, environment := range []string{"shadow", "canary", "production"} {
			_, number, _ := strings.Cut(string(l.load(l.begin(changes{"environment": environment}), lateBatch)), `"version":`)
			numbers += number[:1]
		}
		return numbers
	}
	const file = "apps/loans/skills/late-batch/SKILL.md"
	frozen, bob := l.begin(changes{"environment": "production"}), "--key="+l.Path("bob.key.pem")

	// One release routes worse, and the evaluator finds another's answers worse.
	for _, change := range [][2]string{{"Judge why the nightly repayment batch is late or stuck", "Holidays"}, {"Check first", "Guess"}} {
		l.revise(file, change[0], change[1], "--as", "alice")
		l.command(0, "", "approve", "late-batch", bob)
		matches(t, l.command(1, "worse than production", "eval", "late-batch"), "WORSE")
		l.command(1, "must pass the replay", "approve", "late-batch", bob)
		succeed(t, l.Edit("sample-assets/"+file, change[1], change[0]))
	}

	l.save("sample-assets/apps/loans/extensions/tables.md", "Other tables.")
	l.command(1, "carol is no owner of apps/loans", "publish", l.Path("sample-assets"), "--as", "carol")
	l.revise(file, "Check first", "See first", "--as", "alice")
	matches(t, l.command(0, "", "diff", "late-batch"), "\n-Check first.*\n\\+See first")
	l.command(1, "content check before the replay", "eval", "late-batch")
	l.command(1, "alice may not review", "approve", "late-batch", "--as", "alice")
	l.command(1, "not the private key", "approve", "late-batch", "--key", l.Path("bob.pub.pem"))
	l.command(0, "", "approve", "late-batch", "--as", "dana")
	l.command(0, "", "eval", "late-batch")
	l.command(0, "", "approve", "late-batch", "--as", "dana")
	l.command(1, "lacks the sign-off of an owner of apps/loans", "promote", "late-batch")
	l.command(0, "", "approve", "late-batch", bob)
	for _, want := range []string{"111", "411", "441"} {
		matches(t, versions(), want)
		l.command(0, "", "promote", "late-batch", "--as", "alice")
	}
	matches(t, versions(), "444")
	l.load(frozen, lateBatch).is(t, `ok .*"version":1`)
	l.command(1, "never in production", "rollback", "late-batch@2")
	matches(t, l.command(0, "", "rollback", "late-batch"), "@1 is in production")
	matches(t, versions(), "111")
	l.command(0, "", "deactivate", "late-batch")
	matches(t, l.command(0, "", "rollback", "late-batch"), "@1 is in production")
	l.awaitAudit("approve by bob")

	// A description needs one word.
	succeed(t, l.Edit("sample-assets/"+shardMap+".md", "first shard", "second shard"))
	l.command(0, "", "publish", l.Path("sample-assets/apps/ledger"), "--as", "carol")
	l.command(0, "", "approve", "shard-map", bob)
	matches(t, l.command(0, "", "promote", "shard-map"), "is in production")
	matches(t, l.command(0, "", "impact", "posting-lag"), lateBatch+" refers to .*\n.*: ledger, loans")
}

func TestRightsAreCurrentAndVersionsFrozen(t *testing.T) {
	t.Parallel()
	l := newLibrary(t)
	has := func(session, id string) bool { return strings.HasPrefix(string(l.load(session, id)), "ok") }
	before := l.begin(changes{"phase": "triage"})
	l.use("open_session", changes{"phase": "triage"}).is(t, "ok .*change nothing yourself.*who is affected.*Loans takes.*batch_window.*- "+lateBatch)
	l.load(before, "apps/loans/evals/routing").is(t, "refused evidence_missing")
	l.load(before, "apps/loans/sops/rerun-batch").is(t, "ok .*never carry them out")

	l.save("own/apps/loans/skills/our-query/SKILL.md", "---\nname: our-query\ndescription: Why a query of ours is slow.\nmetadata: {phase: rca, supersedes: "+slowQuery+"}\n---\n")
	l.command(1, "worse than production", "publish", l.Path("own"), "--now")
	l.save("own/apps/loans/evals/routing.yaml", "[]")
	l.command(1, "worse than production", "publish", l.Path("own"), "--now")
	l.save("own/apps/loans/evals/routing.yaml", "[{request: this query is slow, phase: rca, loads: [our-query]}]")
	l.command(0, "", "publish", l.Path("own"), "--now")
	for phase, want := range map[string]string{"rca": "our-query", "triage": "slow-query"} {
		l.use("find_assets", changes{"session": l.begin(changes{"phase": phase}), "query": "slow query"}).is(t, `ok \{"assets":\[\{[^{]*"name":"`+want+`"\}\]`)
	}

	l.command(0, "", "deactivate", "rerun-batch", "--deprecate")
	matches(t, l.command(0, "", "deactivate", "posting-lag"), "still refer to it: "+lateBatch)
	after := l.begin(nil)
	if listed := string(l.use("find_assets", nil)); !has(before, "apps/ledger/knowledge/posting-lag") || has(after, "apps/ledger/knowledge/posting-lag") || !has(after, "apps/loans/sops/rerun-batch") || strings.Contains(listed, "rerun-batch") {
		t.Error(listed)
	}

	ends := time.Now().Add(6 * time.Second).UTC().Format(time.RFC3339)
	l.direct("    callers:", "    grants: [{from: ledger, assets: ["+shardMap+"], approved_by: carol, not_after: "+ends+"}]\n    callers:")
	l.load(before, shardMap).is(t, "ok")
	testkit.Eventually(t, "the grant has expired", func() bool { return !has(before, shardMap) })
	l.direct("service:demo-agent", "someone")
	l.load(before, slowQuery).is(t, "refused no_scope")
}

func TestKnowledgeExpiresAndAnExpiredSessionIsMarkedForReview(t *testing.T) {
	t.Parallel()
	var told testkit.Log
	webhook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(&told, r.Body) }))
	defer webhook.Close()
	l := newLibrary(t, "grace: 14d", "grace: 1h\n    webhook: {url: "+webhook.URL+"}", "session_lifetime: 8h", "session_lifetime: 4s")
	const lag = "apps/ledger/knowledge/posting-lag"
	l.revise(lag+".md", "review_by: 2099-01-01", "valid_until: "+time.Now().Add(-time.Minute).UTC().Format(time.RFC3339), "--now")
	session := l.begin(nil)
	l.load(session, lag).is(t, `ok .*"expired":true.*EXPIRED`)
	told.Await(t, `"event":"expired"`)
	matches(t, l.command(0, "", "list", "--due"), "\n"+lag+" +active .*expired")
	l.awaitAdmin("/metrics", "qifeng_assets_overdue_packages 1")
	matches(t, l.command(0, "", "list", "--unused", "1ms", "apps/ledger/"), "shard-map")

	browser, err := exec.LookPath("chromium")
	testkit.Need(t, "Chromium", err)
	node(t, "assets.js", browser, "http://"+l.At.Admin, l.read("bank/admin.token"))

	testkit.Eventually(t, "the session has expired", func() bool { return strings.Contains(string(l.load(session, lag)), "no_session") })
	l.run("database", "backup", l.Path("backup"))
	matches(t, l.command(0, "", "revoke", "posting-lag"), session+".* review\n")
	l.rates("").is(t, "200")
	l.revise(lag+".md", "valid_until: 20", "valid_until: 19", "--now")
	told.Await(t, `"asset":"`+lateBatch+`","event":"reference_inactive"`)
	testkit.Eventually(t, "it is inactive", func() bool { return strings.Contains(l.command(0, "", "list", lag), "inactive") })

	succeed(t, l.Stop())
	l.edit("services.db", "restored.db").run("database", "restore", l.Path("backup"))
	matches(t, l.command(0, "", "list", lag), "revoked")
}

func TestBenchAssetsRuns(t *testing.T) {
	t.Parallel()
	var report struct {
		Registries []struct {
			Open float64 `json:"open_us"`
		}
		Delays []string `json:"revocation_delays"`
	}
	printed := launch(t, "bench", "assets", "--assets", "400", "--applications", "20", "--samples", "2", "--rounds", "1", "--json").expectExit(t, 0, "").stdout.String()
	if succeed(t, json.Unmarshal([]byte(printed), &report)); len(report.Registries) != 3 || report.Registries[0].Open <= 0 || !strings.HasSuffix(report.Delays[0], "s") {
		t.Error(printed)
	}
}
