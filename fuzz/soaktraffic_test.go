package fuzz

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope/sse"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/proxy/adapter"
)

// Traffic is a few clients of each kind, each with a pause between its calls.
type traffic struct {
	*soak
	stop func()
	// calling is held by each call, so that the traffic can be paused.
	calling sync.RWMutex

	mu    sync.Mutex
	calls map[string]*attempts
}

// A call reached its goal, or a fault cut it short. Anything else fails the test.
type attempts struct{ reached, cutShort int }

func (s *soak) startTraffic() *traffic {
	ctx, cancel := context.WithCancel(s.t.Context())
	var clients sync.WaitGroup
	tr := &traffic{soak: s, stop: func() { cancel(); clients.Wait() }, calls: map[string]*attempts{}}
	for _, kind := range []struct {
		name    string
		clients int
		pause   time.Duration
		call    func(*rand.Rand) (reached bool)
	}{
		{"task", 3, 500 * time.Millisecond, tr.task},
		{"tool", 1, 200 * time.Millisecond, tr.tool},
		{"whole answer", 1, 50 * time.Millisecond, tr.echo},
		{"stream", 1, 200 * time.Millisecond, tr.streamOn("/http/")},
		{"encrypted stream", 1, 200 * time.Millisecond, tr.streamOn("/secret/")},
		{"altered stream", 1, 300 * time.Millisecond, tr.alteredStream},
		{"slow reader", 1, time.Second, tr.slowReader},
		{"stalled reader", 1, 3 * time.Second, tr.stalledReader},
		{"slow sender", 1, 300 * time.Millisecond, tr.slowSender},
		{"stalled sender", 1, time.Second, tr.stalledSender},
	} {
		count := new(attempts)
		tr.calls[kind.name] = count
		for range kind.clients {
			dice := rand.New(rand.NewPCG(s.dice.Uint64(), 0))
			clients.Go(func() {
				for ctx.Err() == nil {
					tr.calling.RLock()
					tr.count(count, kind.call(dice))
					tr.calling.RUnlock()
					select {
					case <-ctx.Done():
					case <-time.After(kind.pause):
					}
				}
			})
		}
	}
	return tr
}

func (tr *traffic) count(a *attempts, reached bool) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	if reached {
		a.reached++
	} else {
		a.cutShort++
	}
}

func (tr *traffic) report() {
	for name, count := range tr.calls {
		// In one round, faults may meet every call of a rare kind.
		if tr.t.Logf("%s: %+v", name, *count); count.reached == 0 && *soakFlag >= time.Minute {
			tr.t.Errorf("no %s reached its goal", name)
		}
	}
}

func (tr *traffic) task(dice *rand.Rand) bool {
	tr.partner.converse(fmt.Sprintf("m%x", dice.Uint64()), dice)
	return true // the checker judges these
}

func row(stream string, n int) string {
	return fmt.Sprintf("data: %s %d %s\n\n", stream, n, strings.Repeat("row", 330))
}

// serveRows streams what a client can work out for itself. Without a count it never ends.
func serveRows(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", sse.MediaType)
	count, _ := strconv.Atoi(r.FormValue("count"))
	pace, _ := time.ParseDuration(r.FormValue("pace"))
	for n := 0; (count == 0 || n < count) && r.Context().Err() == nil; n++ {
		if _, _ = io.WriteString(w, row(r.FormValue("name"), n)); pace > 0 {
			_ = http.NewResponseController(w).Flush()
			time.Sleep(pace)
		}
	}
}

// serveEcho takes bodies that end in a full stop. A gateway may die while it sends one.
func (s *soak) serveEcho(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	} else if !bytes.HasSuffix(body, []byte(".")) {
		s.t.Errorf("the upstream got a part of a request, of %d bytes", len(body))
	}
	_, _ = w.Write(body)
}

// fetch returns all that an agent is given with status 200, and whether that ended cleanly.
func (tr *traffic) fetch(through http.RoundTripper, pace time.Duration, method, target, body string, headers ...string) (given string, clean bool) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	defer func() {
		if ctx.Err() != nil {
			tr.t.Errorf("%s hung", target)
		}
	}()
	request := testkit.Must(http.NewRequestWithContext(ctx, method, target, strings.NewReader(body)))
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := through.RoundTrip(request)
	if err != nil {
		return "", false
	}
	defer func() { _ = response.Body.Close() }()
	var received strings.Builder
	for ; response.StatusCode == http.StatusOK && err == nil; time.Sleep(pace) {
		_, err = io.CopyN(&received, response.Body, 64<<10)
	}
	return received.String(), errors.Is(err, io.EOF)
}

func (tr *traffic) tool(dice *rand.Rand) bool {
	account := fmt.Sprint(dice.Uint32())
	body := testbed.MCP(1, "tools/call", `{"name":"reconcile","arguments":{"account":"`+account+`"}}`)
	given, clean := tr.fetch(tr.partner.adapter, 0, http.MethodPost, "/mcp", body,
		append(testbed.MCPHeaders(body), "Content-Type", "application/json", "Accept", "application/json, text/event-stream")...)
	answered := strings.Contains(given, "account "+account+" balances")
	if clean && !answered && !strings.Contains(given, `"error"`) {
		tr.t.Errorf("a tool's stream ended without its result or an error: %q", given)
	}
	return answered
}

func (tr *traffic) echo(dice *rand.Rand) bool {
	sent := strings.Repeat(fmt.Sprint(dice.Uint64()), 1+dice.IntN(500)) + "."
	given, clean := tr.fetch(tr.partner.adapter, 0, http.MethodPost, "/http/echo", sent)
	return tr.holdTo(sent, given, clean)
}

// holdTo requires that an agent got the upstream's own bytes, and all of them if the end was clean.
func (tr *traffic) holdTo(truth, given string, clean bool) bool {
	if !strings.HasPrefix(truth, given) || clean && given != truth {
		tr.t.Errorf("an agent got %d bytes that are not the upstream's %d (a clean end: %t)", len(given), len(truth), clean)
	}
	return clean
}

func (tr *traffic) rows(through http.RoundTripper, route string, dice *rand.Rand, count int, sendPace, readPace time.Duration) (clean bool) {
	name, truth := fmt.Sprint(dice.Uint64()), new(strings.Builder)
	for n := range count {
		truth.WriteString(row(name, n))
	}
	given, clean := tr.fetch(through, readPace, http.MethodGet, fmt.Sprintf("%srows?name=%s&count=%d&pace=%s", route, name, count, sendPace), "")
	return tr.holdTo(truth.String(), given, clean)
}

func (tr *traffic) streamOn(route string) func(*rand.Rand) bool {
	return func(dice *rand.Rand) bool {
		return tr.rows(tr.partner.adapter, route, dice, 1+dice.IntN(100), 20*time.Millisecond, 0)
	}
}

func (tr *traffic) slowReader(dice *rand.Rand) bool {
	return tr.rows(tr.partner.adapter, "/http/", dice, 2000, 0, 50*time.Millisecond)
}

// A meddler changes one byte of a payload on its way to the adapter.
type meddler struct {
	http.RoundTripper
	altered bool
}

func (m *meddler) RoundTrip(r *http.Request) (*http.Response, error) {
	response, err := m.RoundTripper.RoundTrip(r)
	if err != nil {
		return nil, err
	}
	body, _ := io.ReadAll(response.Body) // a cut is for the adapter to find
	if i := bytes.LastIndex(body, []byte("rowrow")); i >= 0 {
		body[i], m.altered = 'c', true
	}
	err, response.Body = response.Body.Close(), io.NopCloser(bytes.NewReader(body))
	return response, err
}

func (tr *traffic) alteredStream(dice *rand.Rand) bool {
	keys, m := tr.partner.keys, &meddler{RoundTripper: tr.partner.transport}
	tr.rows(testkit.Must(adapter.New(adapter.Config{
		Gateway: keys.Gateway, AppID: keys.AppID, Signer: keys.SigningKey.Software, BankKeys: keys.BankKeys, Transport: m, Logger: slog.New(slog.DiscardHandler),
	})), "/http/", dice, 1+dice.IntN(10), 20*time.Millisecond, 0)
	return m.altered
}

// direct goes around nginx, whose buffers would stand between the gateway and a slow client.
func (tr *traffic) direct(dice *rand.Rand, talk func(net.Conn) bool) bool {
	conn, err := net.Dial("tcp", tr.Gateways[dice.IntN(len(tr.Gateways))].Address)
	if err != nil {
		return false
	}
	defer func() { _ = conn.Close() }()
	_ = conn.SetDeadline(time.Now().Add(patience))
	return talk(conn)
}

// awaitHangUp requires that the gateway ends the connection.
func (tr *traffic) awaitHangUp(conn net.Conn, who string) (start string) {
	var kept strings.Builder
	_, err := io.CopyN(&kept, conn, 16)
	if err == nil {
		_, err = io.Copy(io.Discard, conn)
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		tr.t.Errorf("a %s was never disconnected", who)
	}
	return kept.String()
}

// stalledReader never reads an endless stream. It learns of its end when it can no longer write.
func (tr *traffic) stalledReader(dice *rand.Rand) bool {
	return tr.direct(dice, func(conn net.Conn) bool {
		_, err := io.WriteString(conn, testbed.Sign(tr.partner.keys, http.MethodGet, "/http/rows", "").Wire("Connection: close"))
		for ; err == nil; _, err = io.WriteString(conn, "\r\n") {
			time.Sleep(250 * time.Millisecond)
		}
		if errors.Is(err, os.ErrDeadlineExceeded) {
			tr.t.Error("a stalled reader was never disconnected")
		}
		return strings.Contains(tr.awaitHangUp(conn, "stalled reader"), " 200 ")
	})
}

func (tr *traffic) slowSender(dice *rand.Rand) bool {
	return tr.direct(dice, func(conn net.Conn) bool {
		request := testbed.Sign(tr.partner.keys, http.MethodPost, "/http/echo", strings.Repeat("slow", 500)+".")
		for piece := range slices.Chunk([]byte(request.Wire()), 200) {
			if _, err := conn.Write(piece); err != nil {
				return false
			}
			time.Sleep(50 * time.Millisecond)
		}
		response, err := http.ReadResponse(bufio.NewReader(conn), nil)
		if err != nil {
			return false
		}
		var v view
		clean := v.verifyWhole(testbed.Verifier(tr.partner.keys, request.SignedRequest), response) == complete
		return tr.holdTo(request.Body, v.body, clean)
	})
}

func (tr *traffic) stalledSender(dice *rand.Rand) bool {
	return tr.direct(dice, func(conn net.Conn) bool {
		wire := testbed.Sign(tr.partner.keys, http.MethodPost, "/http/echo", strings.Repeat("half", 200)+".").Wire()
		_, _ = io.WriteString(conn, wire[:1+dice.IntN(len(wire)-1)]) // the answer tells
		return strings.Contains(tr.awaitHangUp(conn, "stalled sender"), " 408 ")
	})
}
