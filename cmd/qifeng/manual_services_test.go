package main

import (
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

func (r *reader) startServices() {
	r.swapPorts()
	r.enter("init", "Wrote a development set-up")
	r.start("serve")
}

func walkServices(r *reader) {
	r.startServices()
	r.enter("call", `"text":"hello".*COMPLETED`)
	r.enter("backup", "wrote 1 rows")
}

func walkDispatcher(r *reader) {
	r.startServices()
	r.enter("call", "undoing what was done.*FAILED")
	r.enter("list", "echo +demo-partner .* FAILED")
}

func walkTokenService(r *reader) {
	r.need("curl")
	r.startServices()
	r.start("adapter")
	r.enter("grant", silently)
	r.enter("login=", silently)
	r.enter("token=", silently)
	call := r.swapped(r.ahead[0].text)
	r.enter("curl", "CNY")
	r.enter("withdraw", "withdrawn: consent-")
	testkit.Eventually(r.t, "the call is refused", func() bool { return strings.Contains(r.bash(0, call), `"error"`) })
}

func walkPayments(r *reader) {
	r.startServices()
	r.enter("call", "AWAITING_MAKER")
	r.enter("list", "demo-company +1200.50 CNY +AWAITING_MAKER")
}

func walkDocuments(r *reader) {
	r.startServices()
	r.enter("reference=", silently)
	r.enter("fetch", "wrote report.csv")
	r.enter("verify", "authentic: version 1")
}

func walkAssets(r *reader) {
	r.startServices()
	r.enter("check", "11 assets pass")
	r.enter("publish", "is in production")
	r.enter("pull", "wrote 7 assets")
	r.enter("revoke", "service:demo-agent +loans .* ended")
}
