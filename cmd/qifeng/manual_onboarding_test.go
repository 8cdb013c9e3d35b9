package main

import "github.com/qifeng-gateway/qifeng/internal/test/testkit"

func walkOnboarding(r *reader) {
	testkit.NeedCgo(r.t)
	r.swapPorts()
	r.start("demo --bank-port")
	r.enter("init bank", "Wrote a rehearsal")
	r.start("hsm simulate")
	gateway := r.start("serve")
	r.enter("call", "USD/CNY")

	r.enter("partner init", "Request fingerprint")
	r.enter("app add", "Request fingerprint.*Reply fingerprint")
	gateway.reload(r.t, reloaded)
	r.enter("partner accept", "Reply fingerprint")
	r.enter("call", "USD/CNY")

	r.enter("partner rotate", "keys-2")
	r.enter("app rotate", "beside the old")
	r.enter("partner accept", "Reload each adapter")
	r.enter("--finish", "Retired")

	r.enter("app list", "acme +software +A1, L1 only")
	r.enter("app show", "service:agent")
	r.enter("app renew", "2099-06-30")
	r.enter("app remove", "Removed acme")
}
