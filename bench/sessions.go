package bench

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"sync/atomic"

	"github.com/emmansun/gmsm/sm2"
	"golang.org/x/sync/errgroup"

	"github.com/qifeng-gateway/qifeng/internal/dev/devsetup"
	"github.com/qifeng-gateway/qifeng/internal/files/keyfile"
)

// idleSessions has each caller make one call, and measures what the gateway then still holds.
// In front of an older upstream that includes a session, so the difference between the two is what those take.
func (t *trial) idleSessions(result *relayResult) error {
	before, err := t.deployment.settledMemory()
	if err != nil {
		return err
	}
	var next atomic.Int64
	var calling errgroup.Group
	for range openAtOnce {
		calling.Go(func() error {
			c := t.partner.newClient(t.ctx, smallBuffer)
			for n := int(next.Add(1) - 1); n < t.streams; n = int(next.Add(1) - 1) {
				caller := t.deployment.callers[n]
				r, err := caller.prepare(caller.toolCall(wholeTool), t.verifies(n))
				if err == nil {
					_, err = t.callWhole(c, r)
				}
				if err != nil {
					return err
				}
			}
			return nil
		})
	}
	defer t.failAfter(stallLimit, "the calls were not made in time")()
	if err := calling.Wait(); err != nil {
		return err
	}
	if begun := t.source.sessions.Load(); t.source.older && begun != int64(t.streams) {
		return fmt.Errorf("%d callers began %d sessions", t.streams, begun)
	}
	after, err := t.deployment.settledMemory()
	result.MemoryPerStream = t.kibEach(after - before)
	return err
}

// addCallers gives a partner so many more service principals, and its route room for their sessions.
func (s *setup) addCallers(first *partner, count int) (callers []*partner, _ error) {
	const services = "    services:\n"
	entries := bytes.NewBufferString(services)
	for i := range count {
		key, err := sm2.GenerateKey(rand.Reader)
		if err != nil {
			return nil, err
		}
		public, err := keyfile.EncodePublic(&key.PublicKey)
		if err := errors.Join(err, os.WriteFile(s.path(fmt.Sprint(i, ".pem")), public, 0o600)); err != nil {
			return nil, err
		}
		fmt.Fprintf(entries, `      - {name: agent-%d, signing_keys: [{public_key: %[1]d.pem}], operations: ["*"], accounts: ["*"]}`+"\n", i)
		settings := *first.Adapter
		settings.SigningKey.Software = key
		callers = append(callers, &partner{Adapter: &settings, address: first.address, secure: first.secure})
	}
	return callers, errors.Join(s.edit(devsetup.GatewayFile, services, entries.String()),
		s.edit(devsetup.GatewayFile, "kind: mcp\n", fmt.Sprintf("kind: mcp\n    sessions: %d\n", count)))
}
