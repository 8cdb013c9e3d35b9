package admit

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/dev/samplebank"
	"github.com/qifeng-gateway/qifeng/internal/dev/sampleissuer"
	"github.com/qifeng-gateway/qifeng/internal/state/audit"
	"github.com/qifeng-gateway/qifeng/proxy/adapter"
)

const ownCustomer, otherCustomer = "0571-001", "0755-001"

// revocationBound is the time within which docs/operators/access.md promises that no gateway serves what was revoked.
const revocationBound = time.Second

var confidentiality = []scenario{{
	title:    "An encrypted stream is read by its app, on the wire, and with another app's key",
	outcome:  "entry, entry; readable; hidden on the wire; 502 decryption",
	upstream: []string{"GET /http/statement for service:agent ×2"},
	audit:    []string{loggedGet + "complete ×2"},
	play: func(t *trial) string {
		own, stolen := t.ask(get("/statement")), get("/statement")
		stolen.partner = func(config *adapter.Config) { config.Decrypter = t.keys[probeApp+"/enc"].Private }
		stolen.alterAnswer = func(_ http.Header, body []byte) []byte { return body } // takes all of it first
		return then(own, whether(own.has("46250.00"), "readable"), own.hides("46250.00"), t.ask(stolen))
	},
}, {
	title:    "A card number is masked for one user, and encrypted for one who may read it",
	outcome:  "masked; readable; hidden on the wire",
	upstream: []string{"tools/call credit_report for alice", "tools/call credit_report for carol"},
	audit:    []string{"alice tools/call credit_report → allow complete", "carol tools/call credit_report → allow complete"},
	play: func(t *trial) string {
		report, card := aboutCustomer("credit_report", ownCustomer), samplebank.Customers[ownCustomer].Card
		plain := t.ask(report.as(t, t.login("alice", sampleissuer.Claims{"customer_id": ownCustomer})))
		trusted := t.ask(report.as(t, t.login("carol", sampleissuer.Claims{"customer_id": ownCustomer, "roles": "plaintext_reader"})))
		return then(whether(plain.has("622*********0007") && !plain.has(card), "masked"), whether(trusted.has(card), "readable"), trusted.hides(card))
	},
}, {
	title:    "A user asks about themselves, and then about another customer",
	outcome:  "result; 403 denied",
	upstream: []string{"tools/call loan_limit for alice"},
	audit:    []string{"alice tools/call loan_limit → allow complete", "alice tools/call loan_limit → refuse 403 denied"},
	play: func(t *trial) string {
		alice := t.login("alice", sampleissuer.Claims{"customer_id": ownCustomer})
		return then(t.ask(aboutCustomer("loan_limit", ownCustomer).as(t, alice)), t.ask(aboutCustomer("loan_limit", otherCustomer).as(t, alice)))
	},
}, {
	title:    "A colleague tries to read, follow and cancel a user's task",
	outcome:  "404 task_not_found; 404 task_not_found; 404 task_not_found; " + wholeOfTask,
	upstream: []string{"POST /desk/message:stream for alice"},
	audit: []string{
		"bob GetTask → refuse 404 unknown_task", "bob SubscribeToTask → refuse 404 unknown_task", "bob CancelTask → refuse 404 unknown_task",
		"alice SendStreamingMessage → allow complete",
	},
	play: func(t *trial) string {
		hers, bob := t.open(newTask().as(t, t.login("alice", nil))).read(2), t.login("bob", nil)
		try := func(c call) *answer { return t.open(onDesk(c).as(t, bob)).read(1).leave() }
		url := "/desk/tasks/" + hers.task
		tries := then(try(get(url)), try(post(url+":subscribe", "")), try(post(url+":cancel", "")))
		t.gate.open()
		return then(tries, hers.rest())
	},
}, {
	title:    "A task's content and its caller's token are in no store or log",
	outcome:  "delivered; the store has the task; no file has the content or the token",
	upstream: []string{"POST /desk/message:stream for alice"},
	audit:    []string{"alice SendStreamingMessage → allow complete"},
	play: func(t *trial) string {
		t.gate.open()
		secret, alice := rand.Text(), t.login("alice", nil)
		stream := t.ask(task("m", secret).as(t, alice))
		t.awaitEnd()
		return then(whether(stream.has(secret), "delivered"), whether(len(t.filesWith(stream.task)) > 0, "the store has the task"),
			cmp.Or(strings.Join(append(t.filesWith(secret), t.filesWith(alice.token)...), ", "), "no file has the content or the token"))
	},
}, {
	title:    "A key is revoked: both gateways refuse it within a second, end its streams and cancel its tasks",
	outcome:  "403 revoked; 403 revoked; submitted, working, error denied; submitted, working, error denied; nothing is left to reconcile",
	upstream: []string{sawTask + " ×2", "POST /desk/tasks/ID:cancel by the gateway ×2"},
	audit:    []string{loggedTask + "denied ×2", "service:agent GET → refuse 403 revoked ×2", "service:agent cancel → recall stopped ×2"},
	play: func(t *trial) string {
		first, second := t.open(newTask().via(t, 0)).read(2), t.open(newTask().via(t, 1)).read(2)
		t.command("revoke", "--key", strings.ToUpper(t.keys[t.app+"/agent"].Public.ID().String())) // as some tools print it
		revoked := time.Now()
		var readers sync.WaitGroup
		readers.Go(func() {
			first.rest()
			second.rest()
			t.measured = fmt.Sprintf("both streams had ended %d ms after the command returned", time.Since(revoked).Milliseconds())
		})
		time.Sleep(revocationBound)
		refusals := then(t.ask(get("/http/rates").via(t, 0)), t.ask(get("/http/rates").via(t, 1)))
		readers.Wait()
		t.awaitAudit(func(seen observation) bool {
			return len(slices.DeleteFunc(seen.records, func(r audit.Record) bool { return r.App != t.app || r.Decision != audit.Recall || r.Ended.IsZero() })) >= 2
		})
		return then(refusals, first, second, cmp.Or(t.command("ledger", "reconciling", "--json"), "nothing is left to reconcile"))
	},
}, {
	title:    "A token expires under an open stream",
	outcome:  "tick 1, error expired",
	upstream: []string{"GET /http/ticker for alice"},
	audit:    []string{"alice GET → allow expired"},
	play: func(t *trial) string {
		expiry := time.Now().Add(3 * time.Second).Truncate(time.Second)
		stream := t.ask(get("/http/ticker").as(t, t.login("alice", sampleissuer.Claims{"exp": expiry.Unix()})))
		t.measured = fmt.Sprintf("the stream ended %d ms after the token", time.Since(expiry).Milliseconds())
		return stream.String()
	},
}}

func aboutCustomer(name, customer string) call {
	return tool("/mcp", name, fmt.Sprintf(`{"customer":%q}`, customer))
}

func (a *answer) hides(text string) string {
	return whether(a.tap.body.Len() > 0 && !bytes.Contains(a.tap.body.Bytes(), []byte(text)), "hidden on the wire")
}

// filesWith searches all that the deployment has written.
func (t *trial) filesWith(text string) (names []string) {
	t.ok(fs.WalkDir(os.DirFS(t.Dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		content, err := os.ReadFile(t.Path(name))
		if bytes.Contains(content, []byte(text)) {
			names = append(names, name)
		}
		return err
	}))
	return names
}
