package pipeline_test

import (
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/content/cards"
	"github.com/qifeng-gateway/qifeng/internal/dev/devsetup"
	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

const publicCard, acmesCard = "/a2a/.well-known/agent-card.json", "/a2a/acme/extendedAgentCard"

// A carded agent has pinned cards. Its partner is in the tenant acme, and the rival in none.
type carded struct {
	agent
	names    sync.Map // of the cards, by path
	down     atomic.Bool
	messages atomic.Int64
}

func startCarded(t *testing.T, poll string) *carded {
	t.Parallel()
	c := new(carded)
	c.names.Store(publicCard, "approved")
	c.names.Store(acmesCard, "approved")
	c.gateway = start(t, c.ServeHTTP, testbed.Options{
		Files: func(f testbed.Folder) {
			f.Edit(devsetup.GatewayFile, "root_card: true", "multi_tenant: true\n    card: card.json\n    card_poll: "+poll)
			c.pin(f)
		},
		Config: func(cfg *config.Gateway) {
			withRival(cfg)
			cfg.Partners[devsetup.AppID].Tenants, grantOf(cfg, devsetup.AppID).Caller.Tenant = of("acme"), "acme"
		},
	})
	c.sends("200 ", "acme/", newTask, keyed...)
	return c
}

func (c *carded) pin(f testbed.Folder) {
	pins := cards.Pins{}
	for path, name := range c.names.Range {
		pins[path.(string)] = testkit.Must(a2a.ReadCard([]byte(testbed.Card(name.(string)))))
	}
	if err := pins.Write(f.Path("card.json")); err != nil {
		panic(err)
	}
}

func (c *carded) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch name, isCard := c.names.Load(r.URL.Path); {
	case c.down.Load():
		w.WriteHeader(http.StatusServiceUnavailable)
	case isCard:
		_, _ = io.WriteString(w, testbed.Card(name.(string)))
	case strings.HasSuffix(r.URL.Path, "message:send") && c.messages.Add(1) == 1:
		_, _ = io.WriteString(w, task("t", "INPUT_REQUIRED"))
	case strings.HasSuffix(r.URL.Path, "message:send"):
		_, _ = io.WriteString(w, reply)
	case strings.Contains(r.URL.Path, "/tasks/t"):
		_, _ = io.WriteString(w, testbed.BareTask("t", "INPUT_REQUIRED"))
	default:
		http.NotFound(w, r)
	}
}

// sends requires a status and a text, and that the agent got the message only for a 200.
func (c *carded) sends(want, tenant, body string, headers ...string) {
	c.t.Helper()
	caller, before := c.agent, c.messages.Load()
	if tenant == "" {
		caller = c.rival()
	}
	status, text, _ := strings.Cut(want, " ")
	got := caller.whole("POST /a2a/"+tenant+"message:send", body, headers...)
	if !strings.HasPrefix(got, status) || !strings.Contains(got, text) || (c.messages.Load() > before) != (status == "200") {
		c.t.Errorf("got %s, want %s", got, want)
	}
}

func TestAPolledChangeOfTheCardStopsOnlyMessages(t *testing.T) {
	c := startCarded(t, "200ms")
	c.names.Store(publicCard, "changed")
	c.Log.Await(t, "an agent's card has changed")
	c.sends("502 CARD_CHANGED", "acme/", newTask, "Idempotency-Key", "refused")
	c.sends("502 CARD_CHANGED", "acme/", secondTurn)
	c.sends("502 CARD_CHANGED", "", newTask)
	for _, got := range of(c.whole("GET /a2a/acme/tasks/t", ""), c.whole("POST /a2a/acme/tasks/t:cancel", ""), c.whole("POST /a2a/acme/message:send", newTask, keyed...)) {
		if !strings.HasPrefix(got, "200") {
			t.Errorf("got %s", got)
		}
	}
	c.Restart()
	c.sends("502 CARD_CHANGED", "acme/", newTask)
	c.pin(c.Folder)
	c.sends("200 ", "acme/", newTask, "Idempotency-Key", "refused")
}

func TestACardThatACallerSawChangedStopsItsTenantsMessages(t *testing.T) {
	c := startCarded(t, "1h")
	c.names.Store(acmesCard, "changed")
	if got := c.whole("GET "+acmesCard, ""); !strings.Contains(got, "CARD_CHANGED") {
		t.Errorf("got %s", got)
	}
	c.sends("502 CARD_CHANGED", "acme/", newTask)
	c.sends("200 ", "", newTask)
	c.pin(c.Folder)
	c.sends("200 ", "acme/", newTask)
}

func TestAnAgentThatComesBackIsComparedBeforeItGetsAMessage(t *testing.T) {
	c := startCarded(t, "1h")
	c.down.Store(true)
	c.sends("503 ", "acme/", newTask)
	c.names.Delete(acmesCard)
	c.down.Store(false)
	var got string
	testkit.Eventually(t, "it is compared", func() bool {
		got = c.whole("POST /a2a/acme/message:send", newTask)
		return !strings.HasPrefix(got, "503")
	})
	if !strings.Contains(got, "CARD_CHANGED") {
		t.Errorf("got %s", got)
	}
}
