package main

import (
	"regexp"

	"github.com/qifeng-gateway/qifeng/internal/auth/oauth"
)

// These are the walks through the pages for owners of services and policy, and for reviewers.

func walkRevoking(r *reader) {
	r.setup = initialise(r.t, &worker{stubborn: true})
	r.swap("erp", "demo-partner")
	r.swap("u-1001", "service:demo-agent")
	gateway := r.serve()
	r.openTask(r.gateway)
	r.enter("--subject", `revoked: subject "service:demo-agent" of the app demo-partner`)
	r.enter("--for", `revoked: tool "transfer"`)
	r.enter("--list", "left the company.*transfer|transfer.*left the company")
	r.enter("--lift", `lifted: tool "transfer"`)

	gateway.stderr.Await(r.t, "reconciling, do not retry")
	r.swap("TASK", r.enter("ledger reconciling", `/a2a/ +(\w+) +demo-partner`))
	r.enter("ledger reconciled", "")
	r.find(r.ledger(0, "", "reconciling", "--json"), silently)
}

func walkTokenDigest(r *reader) {
	r.atTheBank()
	var digest string
	for _, token := range []string{"eyJhbGciOiJFUzI1NiJ9.eyJzdWIiOiJ1In0.c2ln", "an-opaque-token"} {
		digest = oauth.Digest(token)
		r.bash(0, "TOKEN="+token)
		r.enter("digest=", silently)
		r.find(r.bash(0, `echo "$digest"`), "^"+digest+"\n$")
	}
	r.enter("revoke", "")
	r.find(r.revoke(0, "", "--list"), "token +"+digest)
}

const creditReportOnly = "catalogue: [{tools: [credit_report], class: {level: A2, impact: L1}}]"

func (r *reader) useCatalogue(tools string) {
	r.edit("gateway.yaml", "kind: mcp", "kind: mcp\n    catalogue: {tools: tools.yaml, pins: tools.pins.json}")
	r.write("tools.yaml", tools)
}

func walkPolicy(r *reader) {
	r.need("openssl")
	r.atTheBank()
	r.swap("VERSION", "…")
	r.enter("policy test", "cases passed")
	r.enter("openssl rand", silently)
	r.find(r.read("fga.token"), `^\w{32}\n$`)
}

func walkContextExample(r *reader) {
	r.need("openssl", "basenc")
	r.atTheBank()
	r.enter("key derive", "audience is core.bank.example:9000")
	for _, definition := range []string{"key=", "json=", "b64()", "payload=", "tag="} {
		r.enter(definition, silently)
	}
	declares(r.t, r.page.name, "^Qifeng-Context: "+regexp.QuoteMeta(r.enter("echo", `^v1\.\S+`))+"$")
}

func walkAudit(r *reader) {
	r.atTheBank()
	r.useCatalogue(creditReportOnly)
	r.edit("gateway.yaml", "# retention: 1825d", "seal_interval: 20ms")
	r.run(0, "", "tools", "pin", "-c", r.path("gateway.yaml"))
	r.serve()
	r.call(0, "", "/mcp", "--mcp", "tools/call", "-d", `{"name":"credit_report","arguments":{"customer":"0571-001"}}`)
	r.awaitSealed(1)
	r.swap("user-17", "service:demo-agent")
	r.swap("9f2c41", r.find(r.read("tools.pins.json"), `"(\w{6})\w{58}"`))

	r.enter("audit verify", "intact")
	r.enter("--subject", "tools/call credit_report")
	r.enter("--recipients", "demo-partner.*service:demo-agent")
	r.enter("changes", `pin route:/mcp by .*tool:credit_report`)
	r.enter("export", `the checkpoint covers: \d+ sealed`)
	r.enter("export", `exported: \d+ sealed`)
	r.enter("verify --key", "intact")

	r.need("openssl")
	r.swap("5f1c9a", r.find(r.audit(0, "", "search", "--json"), `"request":"(\w{6})`))
	r.enter("prove", "proved")
	r.enter("openssl", "Verified OK")
}

// walkAdmission leaves the whole run to TestAdmit.
func walkAdmission(r *reader) {
	r.swap("--out reports", "--out reports --only 5.1 --embedded")
	r.swap("--only 4", "--only 4.2 --embedded")
	r.enter("admit", "1 passed, 0 failed")
	r.find(r.read("reports/admission.json"), `"passed": true`)
	r.enterFor(1, "--lax-policy", `FAILED +4\.2`)
}
