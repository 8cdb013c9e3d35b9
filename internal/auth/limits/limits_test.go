package limits

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/internal/test/teststore"
	"github.com/qifeng-gateway/qifeng/ledger"
	"github.com/qifeng-gateway/qifeng/ledger/redisstore"
)

// slow is a rate that adds no token while a test runs.
const slow = 0.001

func scope(name string, l Limits) []Scope { return []Scope{{name, l}} }

// start runs a Limiter until the test ends, or until stop.
func start(t *testing.T, store ledger.Quotas, lease time.Duration) (l *Limiter, stop func()) {
	l = New(store, lease, new(testkit.Log).Logger())
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { l.Run(ctx) })
	stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(stop)
	return l, stop
}

func connect(t *testing.T, server *testkit.Redis) ledger.Store {
	s := testkit.Must(redisstore.Open(redisstore.Options{
		Addresses: []string{server.Address}, Window: time.Minute, FirstStart: true, AllowUnsafe: true, Logger: new(testkit.Log).Logger(),
	}))
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func expectExceeded(t *testing.T, err error, what string) time.Duration {
	t.Helper()
	e, ok := errors.AsType[*Exceeded](err)
	if !ok || e.What != what || e.RetryAfter <= 0 {
		t.Fatalf("got %#v, want the limit on %s", err, what)
	}
	return e.RetryAfter
}

func errOf(_ func(), err error) error { return err }

func awaitRoom(t *testing.T, l *Limiter, scopes []Scope) {
	t.Helper()
	testkit.Eventually(t, "a task has room", func() bool { return errOf(l.Task(t.Context(), scopes)) == nil })
}

// A tapped store counts its calls, and makes each wait for the gate.
type tapped struct {
	ledger.Quotas
	calls atomic.Int64
	gate  sync.RWMutex
}

func (s *tapped) pass() {
	s.calls.Add(1)
	s.gate.RLock()
	defer s.gate.RUnlock()
}

func (s *tapped) Draw(ctx context.Context, name string, b ledger.Bucket, want int) (int, time.Duration, error) {
	s.pass()
	return s.Quotas.Draw(ctx, name, b, want)
}

func (s *tapped) Occupy(ctx context.Context, name string, c ledger.Claim) (int, error) {
	s.pass()
	return s.Quotas.Occupy(ctx, name, c)
}

func TestGatewaysShareABurst(t *testing.T) {
	server := testkit.StartRedis(t)
	a, _ := start(t, connect(t, server), time.Minute)
	b, _ := start(t, connect(t, server), time.Minute)
	scopes := scope("zhang.wei", Limits{Rate: slow, Burst: 30})
	var passed atomic.Int64
	var callers sync.WaitGroup
	for i := range 100 {
		callers.Go(func() {
			if []*Limiter{a, b}[i%2].Spend(t.Context(), scopes) == nil {
				passed.Add(1)
			}
		})
	}
	callers.Wait()
	if wait := expectExceeded(t, a.Spend(t.Context(), scopes), Requests); passed.Load() != 30 || wait < 900*time.Second {
		t.Errorf("%d passed, and the wait is %s", passed.Load(), wait)
	}
	if keys := server.CLI("keys", "*"); !strings.Contains(keys, "qifeng:bucket:") || strings.Contains(keys, "zhang") {
		t.Errorf("the keys are %s", keys)
	}
}

func TestRetryAfterIsLongEnough(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, _ := start(t, teststore.Open(t), time.Minute)
		scopes := scope("a", Limits{Rate: 20, Burst: 1})
		for range 3 {
			var err error
			for err == nil {
				err = l.Spend(t.Context(), scopes)
			}
			time.Sleep(expectExceeded(t, err, Requests))
			if err := l.Spend(t.Context(), scopes); err != nil {
				t.Fatal(err)
			}
		}
	})
}

func TestMostRequestsAndRefusalsCostNoCall(t *testing.T) {
	store := &tapped{Quotas: teststore.Open(t)}
	l := New(store, time.Minute, nil)
	for range 1010 {
		if err := l.Spend(t.Context(), scope("busy", Limits{Rate: 5000, Burst: 10000})); err != nil {
			t.Fatal(err)
		}
		_ = l.Spend(t.Context(), scope("refused", Limits{Rate: slow, Burst: 1}))
	}
	if calls := store.calls.Load(); calls != 10+2 {
		t.Errorf("the store had %d calls", calls)
	}
}

func TestThoseWhoWaitTogetherShareACall(t *testing.T) {
	store := &tapped{Quotas: teststore.Open(t)}
	l, scopes := New(store, time.Minute, nil), scope("a", Limits{Streams: 20})
	gone, cancel := context.WithCancel(t.Context())
	cancel()
	store.gate.Lock()
	for range 50 {
		if err := errOf(l.Stream(gone, scopes)); !errors.Is(err, context.Canceled) {
			t.Fatal(err)
		}
	}
	l.mu.Lock()
	last := l.schedule(l.account(Streams, scopes[0]))
	l.mu.Unlock()
	if calls := store.calls.Load(); calls > 1 {
		t.Errorf("the store had %d calls", calls)
	}
	store.gate.Unlock()
	<-last.done
	for range 20 { // what was granted to those who left comes back
		testkit.Eventually(t, "a stream has room", func() bool { return errOf(l.Stream(t.Context(), scopes)) == nil })
	}
	expectExceeded(t, errOf(l.Stream(t.Context(), scopes)), Streams)
}

func TestARefusedSubjectCostsItsAppNothing(t *testing.T) {
	l, _ := start(t, teststore.Open(t), time.Minute)
	as := func(subject string) []Scope {
		return []Scope{{subject, Limits{Rate: slow, Burst: 1, Streams: 1}}, {"app", Limits{Rate: slow, Burst: 2, Streams: 2}}}
	}
	var release func()
	for _, subject := range []string{"a", "b"} {
		if err := l.Spend(t.Context(), as(subject)); err != nil {
			t.Fatal(err)
		}
		release = testkit.Must(l.Stream(t.Context(), as(subject)))
		expectExceeded(t, l.Spend(t.Context(), as(subject)), Requests)
		expectExceeded(t, errOf(l.Stream(t.Context(), as(subject))), Streams)
	}
	expectExceeded(t, l.Spend(t.Context(), as("c")), Requests)
	expectExceeded(t, errOf(l.Stream(t.Context(), as("c"))), Streams)
	release()
	release()
	testkit.Must(l.Stream(t.Context(), as("c"))) // its own place was given back when the app refused
	expectExceeded(t, errOf(l.Stream(t.Context(), as("d"))), Streams)
}

func TestNoMoreAreOpenThanTheLimit(t *testing.T) {
	const limit = 5
	server, scopes := testkit.StartRedis(t), scope("a", Limits{Streams: limit})
	var open, served atomic.Int64
	var callers sync.WaitGroup
	var stops []func()
	for gateway := range uint64(3) {
		l, stop := start(t, connect(t, server), time.Minute)
		stops = append(stops, stop)
		for caller := range uint64(6) {
			callers.Go(func() {
				random := rand.New(rand.NewPCG(gateway, caller))
				for served.Load() < 300 {
					release, err := l.Stream(t.Context(), scopes)
					if err == nil && open.Add(1) > limit {
						t.Error("too many streams are open")
					}
					if time.Sleep(time.Duration(random.IntN(2000)) * time.Microsecond); err == nil {
						open.Add(-1)
						served.Add(1)
						release()
					}
				}
			})
		}
	}
	callers.Wait()
	for _, stop := range stops {
		stop()
	}
	l, _ := start(t, connect(t, server), time.Minute)
	for range limit { // none has leaked, and none waits for its lease
		testkit.Must(l.Stream(t.Context(), scopes))
	}
}

func TestPlacesLastAsLongAsTheirGateway(t *testing.T) {
	const lease = 900 * time.Millisecond
	server, scopes := testkit.StartRedis(t), scope("a", Limits{Tasks: 1})
	doomed := connect(t, server)
	a, _ := start(t, doomed, lease)
	b, _ := start(t, connect(t, server), lease)
	testkit.Must(a.Task(t.Context(), scopes))
	time.Sleep(lease * 3 / 2)
	expectExceeded(t, errOf(b.Task(t.Context(), scopes)), Tasks)
	_ = doomed.Close()
	awaitRoom(t, b, scopes)
}

func TestCountsComeBackAfterRedisLosesThem(t *testing.T) {
	server, scopes := testkit.StartRedis(t), scope("a", Limits{Tasks: 1})
	a, _ := start(t, connect(t, server), 2*time.Second)
	b, _ := start(t, connect(t, server), 2*time.Second)
	testkit.Must(a.Task(t.Context(), scopes))
	server.CLI("flushall")
	server.Await("qifeng:places:", "keys", "*")
	expectExceeded(t, errOf(b.Task(t.Context(), scopes)), Tasks)
}

func TestAdoptedTasksCountPastTheLimit(t *testing.T) {
	store, scopes := teststore.Open(t), scope("a", Limits{Streams: 1, Tasks: 1})
	a, stop := start(t, store, time.Minute)
	b, _ := start(t, store, time.Minute)
	first, second := a.Adopt(scopes), a.Adopt(scopes)
	first()
	stop()
	expectExceeded(t, errOf(b.Task(t.Context(), scopes)), Tasks)
	testkit.Must(b.Stream(t.Context(), scopes))
	second()
	awaitRoom(t, b, scopes)
}

func TestASilentStoreRefuses(t *testing.T) {
	server, scopes := testkit.StartRedis(t), scope("a", Limits{Rate: 10, Burst: 10, Streams: 1, Tasks: 1})
	l, _ := start(t, connect(t, server), time.Minute)
	server.Kill()
	for _, err := range []error{l.Spend(t.Context(), scopes), errOf(l.Stream(t.Context(), scopes)), errOf(l.Task(t.Context(), scopes))} {
		if _, exceeded := errors.AsType[*Exceeded](err); err == nil || exceeded {
			t.Errorf("got %v", err)
		}
	}
	if err := errors.Join(l.Spend(t.Context(), scope("free", Limits{})), errOf(l.Stream(t.Context(), scope("free", Limits{})))); err != nil {
		t.Errorf("without limits: %v", err)
	}
	server.Start()
	awaitRoom(t, l, scopes)
}

func TestAnotherFormatIsRefused(t *testing.T) {
	server, scopes := testkit.StartRedis(t), scope("a", Limits{Rate: slow, Burst: 9, Tasks: 9})
	l := New(connect(t, server), time.Minute, nil)
	server.CLI("hset", "qifeng:bucket:"+l.account(Requests, scopes[0]).name, "format", "2")
	server.CLI("set", "qifeng:places:"+l.account(Tasks, scopes[0]).name, `{"format": 2}`)
	for _, err := range []error{l.Spend(t.Context(), scopes), errOf(l.Task(t.Context(), scopes))} {
		if !strings.Contains(fmt.Sprint(err), "format 2") {
			t.Errorf("got %v", err)
		}
	}
}

func TestIdleSubjectsAreForgotten(t *testing.T) {
	l, _ := start(t, teststore.Open(t), 30*time.Millisecond)
	testkit.Must(l.Task(t.Context(), scope("busy", Limits{Tasks: 1})))
	for i := range 100 {
		scopes := scope(fmt.Sprint(i), Limits{Rate: 1000, Burst: 1000, Streams: 1})
		testkit.Must(l.Stream(t.Context(), scopes))()
		if err := l.Spend(t.Context(), scopes); err != nil {
			t.Fatal(err)
		}
	}
	testkit.Eventually(t, "only the busy one is left", func() bool {
		left := l.pick(func(*account) bool { return true })
		return len(left) == 1 && left[0].scope == "busy"
	})
}

func BenchmarkSpend(b *testing.B) {
	l, wide := New(teststore.Open(b), time.Minute, nil), Limits{Rate: 1e9, Burst: 2000}
	scopes := []Scope{{"subject", wide}, {"app", wide}}
	for b.Loop() {
		if err := l.Spend(b.Context(), scopes); err != nil {
			b.Fatal(err)
		}
	}
}
