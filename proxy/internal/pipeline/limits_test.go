package pipeline_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/dev/devsetup"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/ledger"
	"github.com/qifeng-gateway/qifeng/ledger/redisstore"
)

const (
	getWhole   = "GET /http/whole"
	getEndless = "GET /http/endless"
)

// A rationed is a gateway whose app has limits, and users.
type rationed struct {
	agent
	desk loginDesk
}

// startRationed leaves only tasks to the puppet, so that other calls can be tried again and again.
func startRationed(t *testing.T, desk loginDesk, app, subject string, options testbed.Options) rationed {
	puppet, upstream := make(testbed.Puppet), http.NewServeMux()
	upstream.Handle("/", puppet)
	upstream.HandleFunc(getWhole, echo)
	upstream.HandleFunc(wholeSend, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, `{"message":{}}`) })
	upstream.HandleFunc(getEndless, func(w http.ResponseWriter, r *http.Request) {
		_ = send(w, "data: open\n\n")
		<-r.Context().Done()
	})
	edit := options.Files
	options.Config = func(c *config.Gateway) { addApp(c, "rival") }
	options.Files = func(f testbed.Folder) {
		desk.register(f)
		f.Edit(devsetup.GatewayFile, "subject_limits: *roomy", "subject_limits: {"+subject+"}")
		f.Edit(devsetup.GatewayFile, "limits: &roomy", "limits: {"+app+"} #")
		if edit != nil {
			edit(f)
		}
	}
	g := rationed{agent{start(t, upstream.ServeHTTP, options), puppet}, desk}
	t.Cleanup(g.Upstream.CloseClientConnections)
	return g
}

// startPairOnRedis returns two gateways with the same keys and ledger. Each has its own upstream.
func startPairOnRedis(t *testing.T, app, subject string) (one, other rationed) {
	redis, desk := testkit.StartRedis(t, testkit.Durable, testkit.GatewayUser), openLoginDesk(t)
	store := func(unused ledger.Store) ledger.Store {
		_ = unused.Close()
		return testkit.Must(redisstore.Open(redisstore.Options{
			Addresses: of(redis.Address), Account: redisstore.Account{Username: "gateway", Password: "the-password"},
			Window: 5 * time.Minute, Timeout: time.Minute, FirstStart: true, Logger: new(testkit.Log).Logger(),
		}))
	}
	var first testbed.Folder
	one = startRationed(t, desk, app, subject, testbed.Options{Store: store, Files: func(f testbed.Folder) { first = f }})
	return one, startRationed(t, desk, app, subject, testbed.Options{Store: store, Files: func(f testbed.Folder) {
		for _, keys := range of("bank", "partner") {
			if err := errors.Join(os.RemoveAll(f.Path(keys)), os.CopyFS(f.Path(keys), os.DirFS(first.Path(keys)))); err != nil {
				t.Fatal(err)
			}
		}
	}})
}

// aloneAndInPairs requires the same of one gateway as of two that share Redis.
func aloneAndInPairs(t *testing.T, app, subject string, test func(t *testing.T, one, other rationed)) {
	t.Parallel()
	t.Run("one on Pebble", func(t *testing.T) {
		g := startRationed(t, openLoginDesk(t), app, subject, testbed.Options{})
		test(t, g, g)
	})
	t.Run("two on Redis", func(t *testing.T) {
		one, other := startPairOnRedis(t, app, subject)
		test(t, one, other)
	})
}

func (g rationed) by(user, request string) []string {
	return g.desk.headers(g.agent, request, user, nil)
}

// try makes a call that is answered whole. It requires that a refusal says when
// to come back, and that the upstream saw nothing of it.
func (g rationed) try(request string, headers ...string) (outcome string, retryAfter int) {
	g.t.Helper()
	method, target, _ := strings.Cut(request, " ")
	before := g.Forwarded.Load()
	head, body := g.call(method, target, map[string]string{"POST": newTask}[method], headers...)
	retryAfter, _ = strconv.Atoi(head.Headers["retry-after"])
	if forwarded := g.Forwarded.Load() != before; forwarded != (head.Status == 200) || !forwarded && retryAfter < 1 {
		g.t.Fatalf("%s: got %+v %s, forwarded: %t", request, head, body, forwarded)
	}
	return strconv.Itoa(head.Status) + " " + body, retryAfter
}

// gets requires a status and, after a space, a text.
func (g rationed) gets(want, request string, headers ...string) (retryAfter int) {
	g.t.Helper()
	status, text, _ := strings.Cut(want, " ")
	got, retryAfter := g.try(request, headers...)
	if !strings.HasPrefix(got, status) || !strings.Contains(got, text) {
		g.t.Fatalf("%s: got %s, want %s", request, got, want)
	}
	return retryAfter
}

func (g rationed) soonAdmits(user, request string) {
	g.t.Helper()
	testkit.Eventually(g.t, user+" has room", func() bool {
		got, _ := g.try(request, g.by(user, request)...)
		return strings.HasPrefix(got, "200")
	})
}

func (g rationed) holdStream(user string) stream {
	g.t.Helper()
	s := g.stream(getEndless, "", g.by(user, getEndless)...)
	s.expect(g.t, "open")
	return s
}

func (g rationed) startTask(user, id string) (stream, *testbed.Visit) {
	g.t.Helper()
	s, v := g.send(`{"message":{"messageId":"`+id+`"}}`, of(task(id, "WORKING")), g.by(user, streamSend)...)
	s.expect(g.t, task(id, "WORKING"))
	return s, v
}

func TestRateIsLimitedForEachSubjectAndApp(t *testing.T) {
	aloneAndInPairs(t, "rate: 0.001, burst: 3", "rate: 0.002, burst: 2", func(t *testing.T, one, other rationed) {
		one.gets("200", getWhole, one.by("ann", getWhole)...)
		other.gets("200", getWhole, other.by("ann", getWhole)...)
		for _, g := range []rationed{one, other} {
			if wait := g.gets("429 requests a second", getWhole, g.by("ann", getWhole)...); wait < 400 || wait > 500 {
				t.Errorf("ann is to wait %d s", wait)
			}
		}
		other.gets("200", getWhole, other.by("bob", getWhole)...) // her refusals cost the app nothing
		if wait := one.gets("429 OVER_LIMIT", wholeSend, one.by("bob", wholeSend)...); wait < 900 || wait > 1000 {
			t.Errorf("the app is to wait %d s", wait)
		}
		other.gets("429 over_limit", getWhole) // the app's service
		rationed{agent: one.rival()}.gets("200", getWhole)
	})
}

func TestRetryAfterIsLongEnough(t *testing.T) {
	aloneAndInPairs(t, "rate: 1, burst: 1", "", func(t *testing.T, one, other rationed) {
		var wait int
		testkit.Eventually(t, "a call is refused", func() bool {
			_, wait = one.try(getWhole)
			return wait > 0
		})
		time.Sleep(time.Duration(wait) * time.Second)
		other.gets("200", getWhole)
	})
}

func TestStrangersCannotUseUpAnAppsRate(t *testing.T) {
	t.Parallel()
	g := startRationed(t, openLoginDesk(t), "rate: 0.001, burst: 2", "", testbed.Options{})
	used := g.sign("GET", "/http/whole", "")
	g.verify(used, g.dial().Send(used.Wire()))
	forged := strings.Replace(g.sign("GET", "/http/whole", "").Wire(), "whole", "other", 1)
	for _, wire := range of(used.Wire(), forged) {
		if got := g.dial().Send(wire); got.StatusCode != 401 || g.Forwarded.Load() != 1 {
			t.Errorf("got %s", got.Status)
		}
	}
	g.gets("200", getWhole)
	g.gets("429", getWhole)
}

func TestOpenStreamsAreLimited(t *testing.T) {
	aloneAndInPairs(t, "streams: 3", "streams: 2", func(_ *testing.T, one, other rationed) {
		first := one.holdStream("ann")
		other.holdStream("ann")
		for _, request := range of(getEndless, streamSend) {
			other.gets("429 open streams", request, other.by("ann", request)...)
		}
		one.gets("200", wholeSend, one.by("ann", wholeSend)...) // which cannot become a stream
		other.holdStream("bob")
		one.gets("429 open streams", getEndless, one.by("cy", getEndless)...)
		rationed{agent: one.rival()}.gets("200", getWhole)

		_ = first.conn.Close()
		other.soonAdmits("ann", getWhole)
	})
}

func TestStreamsThatOpenTogetherNeverPassTheLimit(t *testing.T) {
	aloneAndInPairs(t, "streams: 5", "", func(t *testing.T, one, other rationed) {
		var opened, refused atomic.Int64
		var callers sync.WaitGroup
		for range 10 {
			for _, g := range []rationed{one, other} {
				conn, wire := g.dial(), g.sign("GET", "/http/endless", "").Wire()
				callers.Go(func() {
					if status := conn.Send(wire).StatusCode; status == 200 {
						opened.Add(1)
					} else if status == 429 {
						refused.Add(1)
					}
				})
			}
		}
		callers.Wait()
		forwarded := one.Forwarded.Load()
		if other.Address != one.Address {
			forwarded += other.Forwarded.Load()
		}
		if opened.Load() != 5 || refused.Load() != 15 || forwarded != 5 {
			t.Errorf("%d opened, %d were refused and %d forwarded", opened.Load(), refused.Load(), forwarded)
		}
	})
}

func TestRunningTasksAreLimited(t *testing.T) {
	aloneAndInPairs(t, "tasks: 2", "tasks: 1", func(t *testing.T, one, other rationed) {
		s, anns := one.startTask("ann", "t")
		_ = s.conn.Close() // the task runs on
		keyed := func() []string { return append(other.by("ann", wholeSend), "Idempotency-Key", "k") }
		other.gets("429 running tasks", wholeSend, keyed()...)
		_, bobs := other.startTask("bob", "u")
		one.gets("429 running tasks", streamSend, one.by("cy", streamSend)...)
		one.gets("200", getWhole, one.by("ann", getWhole)...)

		anns.Send(status("t", "INPUT_REQUIRED")).Close()
		testkit.Eventually(t, "ann has room, and her key is unused", func() bool {
			got, _ := other.try(wholeSend, keyed()...)
			return strings.HasPrefix(got, "200")
		})
		bobs.Send(status("u", "COMPLETED")).Close()
		one.soonAdmits("bob", wholeSend)
	})
}

func TestTaskStillCountsAfterATakeover(t *testing.T) {
	t.Parallel()
	one, other := startPairOnRedis(t, "", "tasks: 1")
	one.startTask("ann", "t")
	one.Stop()
	v := other.expect(subscribeTo).Send(working)
	other.gets("429 running tasks", wholeSend, other.by("ann", wholeSend)...)
	v.Send(status("t", "COMPLETED")).Close()
	other.soonAdmits("ann", wholeSend)
}

// uncountedStore fails to keep one kind of count, and does all else.
type uncountedStore struct {
	ledger.Store
	rates bool // or else places
}

func (s uncountedStore) Draw(ctx context.Context, name string, bucket ledger.Bucket, want int) (int, time.Duration, error) {
	if s.rates {
		return 0, 0, io.ErrUnexpectedEOF
	}
	return s.Store.Draw(ctx, name, bucket, want)
}

func (s uncountedStore) Occupy(ctx context.Context, name string, claim ledger.Claim) (int, error) {
	if !s.rates {
		return 0, io.ErrUnexpectedEOF
	}
	return s.Store.Occupy(ctx, name, claim)
}

func TestWhatCannotBeCountedIsRefused(t *testing.T) {
	t.Parallel()
	for _, rates := range []bool{true, false} {
		g := startRationed(t, openLoginDesk(t), "", "", testbed.Options{Store: func(s ledger.Store) ledger.Store { return uncountedStore{s, rates} }})
		g.gets("503", getWhole)
		g.gets("503", wholeSend)
	}
}
