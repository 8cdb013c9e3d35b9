package main

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

func TestChangedCardIsRefusedUntilItIsPinned(t *testing.T) {
	const public, extended = "/.well-known/agent-card.json", "/a2a/acme/extendedAgentCard"
	var changed atomic.Value // the path whose card is
	var signatures atomic.Int64
	s := initialise(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name := r.URL.Path
		if name != public && name != extended {
			w.WriteHeader(http.StatusNotFound)
		} else if name == changed.Load() {
			name = "secret\x1b"
		}
		card := strings.Replace(testbed.Card("NAME"), "NAME", strings.Replace(name, "\x1b", `\u001b`, 1), 1)
		_, _ = fmt.Fprintf(w, `{"signatures":[%d],%s`, signatures.Add(1), card[1:])
	}))
	card := func(code int, says string, args ...string) string {
		t.Helper()
		return launch(t, append([]string{"card", args[0], "-c", s.path("gateway.yaml")}, args[1:]...)...).expectExit(t, code, says).stdout.String()
	}
	get := func(path string) string {
		response := s.send(testbed.Sign(s.partner, "GET", path, ""))
		return fmt.Sprint(response.StatusCode, " ", string(testkit.Must(io.ReadAll(response.Body))))
	}
	card(1, "has a card key", "pin")
	s.edit("gateway.yaml", "kind: a2a", "kind: a2a\n    multi_tenant: true\n    card: card.json")
	s.edit("gateway.yaml", "id: demo-partner", "id: demo-partner\n    tenants: [acme]")
	matches(t, card(1, "not as pinned", "diff"), `(?s)^/.well-known/agent-card.json new \w{64}\n.*`+extended+` new`)
	card(0, "", "pin")
	s.write("card.json", "\ufeff"+strings.ReplaceAll(string(testkit.Must(os.ReadFile(s.path("card.json")))), "\n", "\r\n"))
	gateway := s.serve()

	for path, other := range map[string]string{public: extended, extended: public} {
		changed.Store("")
		card(0, "", "pin")
		card(0, "", "diff")
		matches(t, get(path), `^200 `)

		changed.Store(path)
		if got := get(path); !strings.HasPrefix(got, "502") || !strings.Contains(got, "CARD_CHANGED") || strings.Contains(got, "secret") {
			t.Errorf("%s: got %s", path, got)
		}
		gateway.stderr.Await(t, `alert=true error="`+path)
		matches(t, get(other), `^200 `)
		diff := card(1, "not as pinned", "diff")
		matches(t, diff, path+` changed \w{64}\n  - name: "`+path+`"\n  \+ name: "secret\\u001b"\n`)

		card(1, "nothing was pinned", "pin", "--expect", "00")
		matches(t, get(path), `^502 `)
		card(0, "", "pin", "--expect", strings.ToUpper(regexp.MustCompile(`changed (\w+)`).FindStringSubmatch(diff)[1]))
		matches(t, get(path), `^200 .*secret`)
	}
	succeed(t, os.Remove(s.path("card.json")))
	matches(t, get(public), `^503 `)
}
