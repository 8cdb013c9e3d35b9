package admit

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/dev/sampleissuer"
	"github.com/qifeng-gateway/qifeng/internal/protocol/upstreamctx"
	"github.com/qifeng-gateway/qifeng/proxy/adapter"
)

var signatures = []scenario{{
	title:   "A request has no signature",
	outcome: "400 malformed_request",
	audit:   []string{"counted: malformed_request"},
	play:    func(t *trial) string { return t.plainly("http://"+t.Front, get("/http/rates")).String() },
}, {
	title:   "A signed request is altered on the way: its body, its query, a header, its time",
	outcome: "401 body_mismatch; 401 bad_signature; 401 bad_signature; 401 stale_timestamp",
	audit:   []string{"counted: body_mismatch", "counted: bad_signature ×2", "counted: stale_timestamp"},
	play: func(t *trial) string {
		altered := func(alter func(*http.Request)) *answer {
			c := draft("1")
			c.alterRequest = alter
			return t.ask(c)
		}
		t.gate.open()
		return then(
			altered(func(r *http.Request) { r.Body = io.NopCloser(strings.NewReader(draft("9").body)) }),
			altered(func(r *http.Request) { r.URL.RawQuery = "account=other" }),
			altered(func(r *http.Request) { r.Header.Set("Idempotency-Key", "draft-2") }),
			altered(func(r *http.Request) { r.Header.Set("Bank-Timestamp", fmt.Sprint(time.Now().Add(-time.Hour).Unix())) }))
	},
}, {
	title:   "One partner signs in the name of another",
	outcome: "401 unknown_key",
	audit:   []string{"counted: unknown_key"},
	play: func(t *trial) string {
		c := get("/http/rates")
		c.partner = func(config *adapter.Config) { config.Signer = t.keys[probeApp+"/agent"].Private }
		return t.ask(c).String()
	},
}, {
	title:    "A request is replayed: to the other gateway, and after a crash",
	outcome:  "200; 401 replayed; 401 replayed",
	upstream: []string{sawRates},
	audit:    []string{loggedGet + "200", "counted: replayed ×2"},
	play: func(t *trial) string {
		original := t.ask(get("/http/rates").via(t, 0))
		replay := func(gateway int) *answer {
			c := get("/http/rates").via(t, gateway)
			c.alterRequest = func(r *http.Request) { r.Header = original.tap.request.Header }
			return t.ask(c)
		}
		elsewhere := replay(1)
		t.awaitAudit(func(seen observation) bool { return seen.counts["replayed"] > 0 }) // a crash loses the latest counts
		t.awaitEnd()
		t.crash(0)
		return then(original, elsewhere, replay(0))
	},
}, {
	title:    "A token is shown by its holder, then as a bearer token, then with another key's proof",
	outcome:  "200; 401 invalid_token; 401 invalid_dpop_proof",
	upstream: []string{"GET /http/rates for alice"},
	audit:    []string{"alice GET → allow 200", "GET → refuse 401 invalid_token", "GET → refuse 401 invalid_dpop_proof"},
	play: func(t *trial) string {
		alice, rates := t.login("alice", nil), get("/http/rates")
		thief := user{alice.token, sampleissuer.NewHolder()}
		return then(t.ask(rates.as(t, alice)), t.ask(rates.with("Authorization", "Bearer "+alice.token)), t.ask(rates.as(t, thief)))
	},
}, {
	title:    "A proof of possession is used again, at the other gateway",
	outcome:  "200; 401 invalid_dpop_proof",
	upstream: []string{"GET /http/rates for alice"},
	audit:    []string{"alice GET → allow 200", "GET → refuse 401 invalid_dpop_proof"},
	play: func(t *trial) string {
		c := get("/http/rates").as(t, t.login("alice", nil))
		return then(t.ask(c.via(t, 0)), t.ask(c.via(t, 1)))
	},
}, {
	title:    "Someone inside the bank goes around the gateway: bare, and with a copied context",
	outcome:  "200; 403; 403",
	upstream: []string{sawRates, "GET /http/rates, turned away ×2"},
	audit:    []string{loggedGet + "200"},
	play: func(t *trial) string {
		rates := get("/http/rates")
		proper := t.ask(rates)
		_, copied := t.bank.seen()
		status := func(c call) string { return t.plainly(t.bank.url, c).status[:len("403")] }
		return then(proper, status(rates), status(rates.with(upstreamctx.Header, copied.Get(upstreamctx.Header))))
	},
}}
