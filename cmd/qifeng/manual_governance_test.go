package main

import (
	"net/http/httptest"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/dev/sampleissuer"
)

// These are the walks through the examples that open the guides on governance.

func walkExampleSetUp(r *reader) {
	r.swapPorts()
	r.start("demo --bank-port")
	r.enter("init", "Wrote a development set-up")
	r.find(r.read("gateway.yaml"), "id: demo-partner.*name: demo-agent")
}

func walkGrant(r *reader) {
	r.atTheBank()
	r.amendFromPage("gateway.yaml")
	r.start("serve")
	r.enter("tools/list", `"tools".*reconcile`)
	r.enterFor(1, "/http/rates", `"denied".*grant.*status 403`)
	r.enter("revoke", "revoked: subject")
	r.enterFor(1, "tools/list", `"revoked".*status 403`)
}

func walkIssuer(r *reader) {
	login := httptest.NewUnstartedServer(nil)
	url := "http://" + login.Listener.Addr().String()
	issuer := sampleissuer.New(url, "https://agents.bank.example")
	issuer.AddClient(sampleissuer.Client{ID: "erp-web", Secret: "its-secret"})
	login.Config.Handler = issuer
	login.Start()
	r.t.Cleanup(login.Close)
	r.swap("https://login.bank.example", url)

	r.atTheBank()
	r.write("partner/oauth.secret", "its-secret")
	r.amendFromPage("gateway.yaml")
	r.amendFromPage("adapter.yaml")
	r.enter("key generate", "partner/app")
	r.start("serve")
	r.enter("call", "USD/CNY") // the app's key is no service's, so this takes a token
}

func walkClasses(r *reader) {
	r.atTheBank()
	r.amendFromPage("gateway.yaml")
	r.write("tools.yaml", r.yaml("tools.yaml"))
	r.enterFor(1, "tools diff", "Read a customer's credit report")
	r.enter("tools pin", "credit_report")
	r.run(0, "", "tools", "diff", "-c", r.path("gateway.yaml"))
	r.start("serve")
	if listed := r.enter("tools/list", `.*"credit_report".*`); strings.Count(listed, `"inputSchema"`) != 1 {
		r.t.Errorf("more than the catalogue allows is listed: %s", listed)
	}
	r.enterFor(1, "set_loan_limit", `"l3_refused".*status 403`)
}

func walkRule(r *reader) {
	r.atTheBank()
	r.write("policy.cedar", r.read("policy.cedar")+r.page.blocks[0].text)
	gateway := r.start("serve")
	r.enterFor(1, "loan_limit", `"denied".*status 403`)
	gateway.stderr.Await(r.t, "limits-are-for-lenders")
}

func walkAmounts(r *reader) {
	r.atTheBank()
	r.amendFromPage("gateway.yaml")
	r.start("serve")
	r.enter("ask()", silently)
	r.enter("m-1", "draft offer")
	r.enterFor(1, "m-2", "OVER_DAILY_TOTAL.*status 403")
	r.enter("m-3", "draft offer")
}

func walkGuard(r *reader) {
	r.atTheBank()
	r.amendFromPage("gateway.yaml")
	r.write("tools.yaml", r.yaml("tools.yaml"))
	r.start("serve")
	r.enter("credit_report", `138\*{4}8000`)
}

func walkAgent(r *reader) {
	r.atTheBank()
	r.amendFromPage("gateway.yaml")
	r.swap("SM3", r.enterFor(1, "card diff", `new (\w{64})`))
	r.enter("card pin", "")
	r.find(r.read("a2a-card.json"), "Sample loan officer")
	r.start("serve")
	r.enter("message:stream", "SUBMITTED.*COMPLETED")
}

func walkOlderClient(r *reader) {
	r.need("curl")
	r.atTheBank()
	r.swap("127.0.0.1:8444", r.adapter)
	r.start("serve")
	r.start("adapter")
	r.enter("curl", `"kind":"task".*"state":"completed"`)
	r.enter("check", `route /a2a/: [^\n]* A2A 1\.0 over HTTP\+JSON at /a2a/`)
}
