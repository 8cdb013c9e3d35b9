package main

import (
	"crypto/rand"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

func TestAKillLosesTheNonceOfNoForwardedCallAndLooksLikeNoLoss(t *testing.T) {
	t.Parallel()
	var forwarded sync.Map
	var count atomic.Int64
	s := initialise(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		forwarded.Store(r.URL.Path, nil)
		count.Add(1)
	}))
	gateway := s.serve()
	for range 3 {
		var sent sync.Map // by target
		var clients sync.WaitGroup
		for range 16 {
			conn := testbed.Dial(t, s.gateway)
			clients.Go(func() {
				for err := error(nil); err == nil; {
					request := testbed.Sign(s.partner, "GET", "/http/"+rand.Text(), "")
					sent.Store(request.Target, request)
					_, _ = io.WriteString(conn, request.Wire()) // the read fails too
					_, err = http.ReadResponse(conn.Reader, nil)
				}
			})
		}
		enough := count.Load() + 50
		testkit.Eventually(t, "calls to be under way", func() bool { return count.Load() > enough })
		gateway.kill()
		clients.Wait()

		gateway = s.serve()
		replays := 0
		for target, request := range sent.Range {
			if _, known := forwarded.Load(target); !known { // which may pass, once
				continue
			}
			conn := testbed.Dial(t, s.gateway)
			if again := conn.Send(request.(*testbed.Request).Wire()); again.Header.Get(envelope.HeaderError) != string(envelope.Replayed) {
				t.Fatalf("a replay got %s", again.Status)
			}
			_ = conn.Close()
			replays++
		}
		if log := gateway.stderr.String(); replays == 0 || strings.Contains(log, "ALERT") {
			t.Fatalf("after %d replays: %s", replays, log)
		}
	}
}
