package pipeline_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/dev/devsetup"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
)

const (
	card, maskedCard = "6222021234567894", "622*********7894"
	maskCards        = "{rules: [{detect: [card], action: mask}]}"
	encryptCards     = "{rules: [{detect: [card], action: encrypt}]}"
)

// guarded gives the route of a kind a guard, as an operator would.
func guarded(kind, guard string) testbed.Options {
	return testbed.Options{Files: func(f testbed.Folder) {
		f.Edit(devsetup.GatewayFile, "kind: "+kind+"\n", "kind: "+kind+"\n    guard: "+guard+"\n")
	}}
}

func TestGuardScreensAnswersErrorsAndRepeats(t *testing.T) {
	a := startAgent(t, guarded("http", "{rules: [{detect: [card], action: mask}, {paths: [income], action: remove}, {paths: [pin], action: block}]}"))
	given, want := `{ "card": "`+card+`", "income": 9, "n": 12345678901234567890.0 }`, `{ "card": "`+maskedCard+`", "n": 12345678901234567890.0 }`
	for _, status := range []int{200, 500} {
		key := fmt.Sprint("k", status)
		first := a.answered("POST /http/x", "", status, given, "Idempotency-Key", key)
		if again := a.whole("POST /http/x", "", "Idempotency-Key", key); first != fmt.Sprint(status, " ", want) || again != first {
			t.Errorf("got %s, and then %s", first, again)
		}
	}
	if got := a.answered("GET /http/x", "", 200, `{"pin":"secret"}`); !strings.HasPrefix(got, `403 {"error":"content_refused"`) {
		t.Errorf("got %s", got)
	}
	if a.Log.Await(t, "routes[2].guard.rules[2]"); strings.Contains(a.Log.String(), "secret") {
		t.Error("the log has the payload")
	}
}

func TestGuardDropsTheETagAndSensitiveAnswersAreNotStored(t *testing.T) {
	t.Parallel()
	g := start(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("ETag", `"digest"`)
		w.Header().Set("Cache-Control", "public, max-age=60")
		if r.URL.Path == "/http/events" {
			_ = send(w, "data: "+card+"\n\n")
		}
	}, guarded("http", maskCards))
	whole, _ := g.call("GET", "/http/x", "")
	s := g.open("GET", "/http/events", "")
	streamed, err := s.Head()
	if err != nil {
		t.Fatal(err)
	}
	s.sees(t, "0 "+maskedCard, "complete")
	for _, head := range []*envelope.Head{whole, streamed} {
		if head.Headers["cache-control"] != "no-store" || head.Headers["etag"] != "" {
			t.Errorf("got %v", head.Headers)
		}
	}
}

func TestGuardFollowsANumberAcrossChunksRestartsAndResumes(t *testing.T) {
	a := startAgent(t, guarded("a2a", maskCards))
	done := status("t", "COMPLETED")
	s, v := a.send(newTask, of(working, chunk("t", "card 622202"), status("t", "WORKING"), chunk("t", "12345")))
	cursor := s.sees(t, "1 "+working)
	v.Send(chunk("t", "67894, total 50000"), done).Close()
	rest := of("2 "+chunk("t", "card 622***"), "3 "+status("t", "WORKING"), "4 "+chunk("t", "*****"), "5 "+chunk("t", "*7894, total 50000"), "6 "+done, "complete")
	s.sees(t, rest...)

	a.Restart()
	for skipped := range rest {
		a.resume(cursor).sees(t, rest[skipped:]...)
		cursor.Seq++
	}
}

func TestGuardFollowsANumberFromASnapshotAndIntoTheNextTurn(t *testing.T) {
	a := startAgent(t, guarded("a2a", maskCards))
	asks := status("t", "INPUT_REQUIRED")
	s, v := a.send(newTask, of(working, chunk("t", "6222021")))
	s.sees(t, "1 "+working)
	late := a.stream(subscribeTo, "")
	if event, err := late.Next(); err != nil || !strings.Contains(string(event.Data), `"622****"`) {
		t.Fatalf("got %+v, %v", event, err)
	}
	v.Send(chunk("t", "23"), asks).Close()
	late.sees(t, "3 "+chunk("t", "**"), "4 "+asks, "complete")
	s.sees(t, "2 "+chunk("t", "622****"), "3 "+chunk("t", "**"), "4 "+asks, "complete")

	s, v = a.send(secondTurn, of(chunk("t", "4567894."), status("t", "COMPLETED")))
	v.Close()
	s.sees(t, "5 "+chunk("t", "***7894."))
}

func TestPlaintextGoesOnlyUnderAKeyAndWhileTheRightLasts(t *testing.T) {
	policy, options := new(movingPolicy), guarded("a2a", encryptCards)
	options.Policy, options.Config = policy.over, func(c *config.Gateway) {
		c.Policy.Recheck = 50 * time.Millisecond
		grantOf(c, devsetup.AppID).Caller.Roles = []string{"plaintext_reader"}
	}
	a := startAgent(t, options)
	s, v := a.send(newTask, of(working, chunk("t", card+".")))
	first := s.sees(t, "1 "+working)
	expect := func(s stream, text string, encrypted bool) {
		t.Helper()
		if event, err := s.Next(); err != nil || string(event.Data) != chunk("t", text+".") || event.Encrypted != encrypted {
			t.Fatalf("got %+v, %v", event, err)
		}
	}
	expect(s, card, true)

	policy.refuse("read_plaintext route /a2a/")
	s.sees(t, "denied")
	expect(a.resume(first), maskedCard, false)
	policy.refuse()
	expect(a.resume(first), card, true) // so the ledger has the original
	v.Close()
}

func TestPlaintextIsAskedForOnlyWhereARuleNeedsIt(t *testing.T) {
	result := `{"jsonrpc":"2.0","id":1,"result":{"content":[{"type":"text","text":"%s"}]}}`
	for name, c := range map[string]struct {
		guard, want       string
		encrypt, keyless  bool
		reader, encrypted bool
		decisions         int
	}{
		"a reader":                  {guard: encryptCards, reader: true, want: card, encrypted: true, decisions: 2},
		"another caller":            {guard: encryptCards, want: maskedCard, decisions: 2},
		"a reader without a key":    {guard: encryptCards, reader: true, keyless: true, want: maskedCard, decisions: 1},
		"a route that encrypts all": {guard: encryptCards, encrypt: true, want: maskedCard, encrypted: true, decisions: 2},
		"a mask is for everyone":    {guard: maskCards, reader: true, want: maskedCard, decisions: 1},
		"this tool's rule":          {guard: "{rules: [{detect: [card], action: encrypt, tools: [pay]}]}", want: maskedCard, decisions: 2},
		"another tool's rule":       {guard: "{rules: [{detect: [card], action: encrypt, tools: [report]}]}", want: card, decisions: 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			policy, options := new(movingPolicy), guarded("mcp", c.guard)
			options.Encrypt, options.Policy, options.Config = c.encrypt, policy.over, func(cfg *config.Gateway) {
				if c.reader {
					grantOf(cfg, devsetup.AppID).Caller.Roles = []string{"plaintext_reader"}
				}
				if c.keyless {
					cfg.Apps[devsetup.AppID].EncryptionKeys = nil
				}
			}
			g := start(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintf(w, result, card) }, options)
			head, got := g.call("POST", "/mcp", toolCall)
			policy.Lock()
			defer policy.Unlock()
			if got != fmt.Sprintf(result, c.want) || head.Encrypted() != c.encrypted || len(policy.batches) != c.decisions {
				t.Errorf("got %s under %+v, after %d decisions", got, head, len(policy.batches))
			}
		})
	}
}

func TestAPublicAnswerKeepsTheUpstreamsCaching(t *testing.T) {
	t.Parallel()
	g := start(t, func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Cache-Control", "max-age=60") }, testbed.Options{
		Config: func(c *config.Gateway) { c.Routes[2].Class = call.Class{Level: call.Public, Impact: call.Read} },
	})
	if head, _ := g.call("GET", "/http/rates", ""); head.Headers["cache-control"] != "max-age=60" {
		t.Errorf("got %v", head.Headers)
	}
}
