package demo

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/dev/deployment"
	"github.com/qifeng-gateway/qifeng/proxy/adapter"
)

// A Stage is a running sample bank, gateway and adapter.
type Stage struct {
	Dir            string
	Bank, Adapter  string // URLs
	Partner        adapter.Config
	RestartGateway func() error

	payments *deployment.Services // once that scene has begun
}

// Play runs every scene.
func (s *Stage) Play(ctx context.Context) error {
	fmt.Printf("agent → adapter %s → gateway %s → sample bank %s\n", s.Adapter, s.Partner.Gateway, s.Bank)
	for i, scene := range []struct {
		title string
		play  func(context.Context) error
	}{
		{"The official MCP client calls a tool, with progress", s.callTool},
		{"The official A2A client streams a task", s.streamTask},
		{"The gateway restarts during a task, and the client sees one stream", s.resumeTask},
		{"An encrypted stream, and one of its frames on the wire", s.encryptedStream},
		{"Someone on the path alters an event", s.alteredEvent},
		{"Someone on the path cuts a stream short", s.cutStream},
		{"Someone on the path replays a request", s.replayedRequest},
		{"Someone inside the bank goes around the gateway", s.bypassedGateway},
		{"Two callers search for tools, and each finds only their own", s.searchTools},
		{"A user's task outlives the death of every process, and each step happens once", s.surviveCrashes},
		{"An agent drafts a payment, two people approve it, and it is booked once", s.pay},
		{"A skill is published, found and loaded, and revoking it stops the agent", s.governSkills},
	} {
		fmt.Printf("\n%d. %s\n", i+1, scene.title)
		if err := scene.play(ctx); err != nil {
			return fmt.Errorf("scene %d: %w", i+1, err)
		}
	}
	fmt.Println("\nAll that reached an agent was sealed by the bank and verified.")
	return nil
}

// suggest prints commands to try on the running stage.
func (s *Stage) suggest(ctx context.Context) {
	fmt.Printf(`
Still running; press Ctrl-C to stop. Try:

  curl %[1]s/http/rates
  curl -N %[1]s/http/statement
  curl %[1]s/.well-known/agent-card.json
  curl -N %[1]s/a2a/message:stream -H 'A2A-Version: 1.0' -H 'Content-Type: application/json' -d '{"message":{"messageId":"m-1","role":"ROLE_USER","parts":[{"text":"a loan, please"}]}}'

The gateway refuses what is not signed:

  curl -i %[2]s/http/rates

The bank refuses what did not come through the gateway:

  curl -i %[6]s/http/rates

Check the saved stream of scene 4:

  qifeng verify --key %[3]s --decrypt-key %[4]s %[5]s

For the examples of the Java and JavaScript libraries:

  GATEWAY=%[2]s DIR=%[7]s
`, s.Adapter, s.Partner.Gateway, s.path("bank/sign.pub.pem"), s.path("partner/enc.key.pem"), s.path(savedStream), s.Bank, s.Dir)
	if s.payments != nil {
		s.offerDraft(ctx)
	}
}

const savedStream = "statement.sse"

func (s *Stage) path(name string) string { return filepath.Join(s.Dir, name) }

// say prints under a scene's title.
func say(format string, args ...any) {
	for line := range strings.Lines(fmt.Sprintf(format, args...)) {
		fmt.Println("   " + strings.TrimRight(line, "\n"))
	}
}
