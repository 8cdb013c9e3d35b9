package admit

import (
	"encoding/base64"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
)

const (
	loggedOrder = "service:agent SendMessage → allow 200"
	loggedFetch = "service:agent GET → allow "
)

var referenceIn = regexp.MustCompile(`"reference":"([^"]+)"`)

// order has a task completed, and returns its answer and the call that fetches its document.
func (t *trial) order(operation string) (*answer, call) {
	done := t.ask(onDesk(post("/dispatch-"+operation+"/message:send", `{"message":{"messageId":"m","role":"ROLE_USER","parts":[{"text":"Please."}]}}`)))
	t.books() // which are another group's concern
	return done, get(append(referenceIn.FindStringSubmatch(done.content), "", "/no-reference")[1] + "?purpose=review")
}

// as is another app's part in a case, whose audit records are its own.
func (t *trial) as(app string) *trial { return &trial{stage: t.stage, app: app, ctx: t.ctx} }

func fetched(a *answer) string {
	if a.has(`"seal"`) && len(a.events) == 2 {
		return "the document"
	}
	return a.String()
}

var fetching = []scenario{{
	title:   "A reference is used for its purpose, for another, and after it has expired",
	outcome: "the document; 403 wrong_purpose; 410 reference_expired",
	audit:   []string{loggedOrder, loggedFetch + "complete", loggedFetch + "403", loggedFetch + "410"},
	play: func(t *trial) string {
		_, fetch := t.order("brief")
		inTime := then(fetched(t.ask(fetch)), t.ask(get(fetch.target+"s")))
		time.Sleep(3 * time.Second)
		return then(inTime, t.ask(fetch))
	},
}, {
	title:   "A reference is used by a colleague, by another partner, and by a terminal",
	outcome: "404 no_such_document; 404 no_such_document; 404 no_such_document; the document",
	audit:   []string{loggedOrder, "bob GET → allow 404", loggedFetch + "complete"},
	play: func(t *trial) string {
		_, fetch := t.order("statement")
		path, _, _ := strings.Cut(fetch.target, "?")
		colleague := get(path).as(t, t.login("bob", nil)) // a proof has no query
		colleague.target = fetch.target
		return then(t.ask(colleague), t.as(probeApp).ask(fetch), t.as(terminalApp).ask(get(strings.Replace(fetch.target, "documents", "terminals", 1))), fetched(t.ask(fetch)))
	},
}, {
	title:   "The partner tries to read a terminal's document, and the terminal does so before and after its key is revoked",
	outcome: "the agent's copy is masked; 404 no_such_document; 404 no_such_document; the document; 403 revoked; no key was given",
	audit:   []string{loggedOrder, loggedFetch + "404 ×2"},
	play: func(t *trial) string {
		done, fetch := t.order("report")
		terminal := t.as(terminalApp)
		before := then(whether(done.has("*") && !done.has("6222021234567890128") && !done.has("qifengSeals"), "the agent's copy is masked"),
			t.ask(fetch), t.ask(get(strings.Replace(fetch.target, "terminals", "documents", 1))), fetched(terminal.ask(fetch)))
		t.command("revoke", "--key", t.keys[terminalApp+"/agent"].Public.ID().String())
		for i := range t.Gateways { // a call that the revocation overtakes is denied, and may have had its key by then
			t.await("the revocation has come", func() bool { return !terminal.ask(fetch.via(t, i)).has(`"seal"`) })
		}
		var keyed bool
		fetch.alterAnswer = func(header http.Header, body []byte) []byte {
			head, _ := base64.StdEncoding.DecodeString(header.Get(envelope.HeaderHead))
			keyed = strings.Contains(string(head)+string(body), "wrapped_key")
			return body
		}
		after := terminal.ask(fetch)
		return then(before, after, whether(!keyed, "no key was given"))
	},
}}
