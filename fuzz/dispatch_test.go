package fuzz

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/dev/child"
	"github.com/qifeng-gateway/qifeng/internal/dev/deployment"
	"github.com/qifeng-gateway/qifeng/internal/retry"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

var dispatchKillsFlag = flag.Int("dispatch-kills", 14, "the number of kills in TestDispatchOutlivesKills")

const canceled = "TASK_STATE_CANCELED"

// An order is one message, and all that its client was ever told of it.
type order struct {
	id      string
	steps   int
	cancels bool
	seen    []sighting
}

type sighting struct{ task, state, artifact string }

// A dispatchHistory is what the clients, the database and the worker's books hold at the end.
type dispatchHistory struct {
	orders []*order
	stored map[string]string // each task's state
	books  map[string][]deployment.Entry
}

func (h dispatchHistory) check() (problems error) {
	failf := func(format string, args ...any) { problems = errors.Join(problems, fmt.Errorf(format, args...)) }
	stored, books := maps.Clone(h.stored), maps.Clone(h.books)
	for _, o := range h.orders {
		last := o.seen[len(o.seen)-1]
		for _, s := range o.seen {
			if s.task != last.task || (s.state == completed || s.state == canceled) && s != last {
				failf("%s was %v, and then %v", o.id, s, last)
			}
		}
		if "TASK_STATE_"+stored[last.task] != last.state {
			failf("%s is lost: its client has %v, and the database %q", o.id, last, stored[last.task])
		}
		done, undone := map[int]int{}, map[int]int{}
		for _, e := range books[last.task] {
			map[int]map[int]int{1: done, -1: undone}[e.Amount][e.Step]++
		}
		switch {
		case slices.ContainsFunc(slices.Collect(maps.Values(done)), func(times int) bool { return times > 1 }):
			failf("%s has an effect twice: %v", o.id, books[last.task])
		case last.state == completed && len(done) == o.steps && len(undone) == 0 && last.artifact == o.id:
		case last.state == canceled && o.cancels && maps.Equal(done, undone):
		default:
			failf("%s of %d steps is %v, and the books have %v", o.id, o.steps, last, books[last.task])
		}
		delete(stored, last.task)
		delete(books, last.task)
	}
	if len(stored)+len(books) > 0 {
		failf("orphans: %v and %v", stored, books)
	}
	return problems
}

func TestTheDispatchCheckerFindsEachFault(t *testing.T) {
	one := deployment.Entry{Step: 1, Amount: 1}
	for says, spoil := range map[string]func(*dispatchHistory){
		"<nil>":           func(*dispatchHistory) {},
		"and then":        func(h *dispatchHistory) { h.orders[0].seen[0].task = "another" },
		"is lost":         func(h *dispatchHistory) { clear(h.stored) },
		"an effect twice": func(h *dispatchHistory) { h.books["t"] = append(h.books["t"], one) },
		"the books have":  func(h *dispatchHistory) { clear(h.books) },
		"orphans":         func(h *dispatchHistory) { h.stored["u"] = "WORKING" },
	} {
		h := dispatchHistory{
			[]*order{{id: "m", steps: 1, seen: []sighting{{task: "t"}, {"t", completed, "m"}}}}, map[string]string{"t": "COMPLETED"}, map[string][]deployment.Entry{"t": {one}},
		}
		if spoil(&h); !strings.Contains(fmt.Sprint(h.check()), says) {
			t.Errorf("want %q, got %v", says, h.check())
		}
	}
}

// TestDispatchOutlivesKills has clients place and cancel orders, while the gateway, two dispatchers, the worker, the adapter and PostgreSQL are killed.
func TestDispatchOutlivesKills(t *testing.T) {
	t.Parallel()
	seed, server := cmp.Or(*seedFlag, 1), testkit.StartPostgres(t)
	bank := testkit.Must(deployment.NewServices(buildCommand(t, false), t.TempDir(), "dispatch"))
	t.Cleanup(func() { must(t, bank.Stop()) })
	for old, replacement := range map[string]string{
		"services.db": server.URL, "lease: 10s": "lease: 600ms", "retention: 7d": "retention: 7d\n  lease: 500ms", "safety: fenced": "safety: fenced\n        attempts: 1000",
	} {
		must(t, bank.Edit("gateway.yaml", old, replacement))
	}
	other := testkit.FreeAddress()
	must(t, os.WriteFile(bank.Path("second.yaml"), testkit.Must(os.ReadFile(bank.Config(0))), 0o600))
	must(t, bank.Edit("second.yaml", bank.At.Dispatch, other+"\"\n    url: \"http://"+bank.At.Dispatch))
	second := bank.Service("dispatch", "second.yaml", other)
	must(t, bank.Start(t.Context()))

	var h dispatchHistory
	var mu sync.Mutex
	var placed atomic.Int64
	var clients sync.WaitGroup
	placing, stop := context.WithCancel(t.Context())
	defer stop()
	for c := range uint64(6) {
		clients.Go(func() {
			random := rand.New(rand.NewPCG(seed, c))
			for n := 0; retry.Sleep(placing, 60*time.Millisecond); n++ {
				o := &order{id: fmt.Sprint("m-", c, "-", n), steps: 1 + random.IntN(3), cancels: random.IntN(4) == 0}
				o.place(t, bank.Partner.Address, random)
				mu.Lock()
				h.orders = append(h.orders, o)
				mu.Unlock()
				placed.Add(1)
			}
		})
	}

	victims := []*child.Process{bank.Dispatcher, bank.Dispatcher, second, second, bank.Sample, bank.Sample, bank.Gateways[0], bank.Gateways[0], bank.Partner, nil}
	kills := killServices(t, *dispatchKillsFlag, victims, server, &placed)
	stop()
	clients.Wait()

	for _, o := range h.orders {
		for deadline := time.Now().Add(3 * time.Minute); ; time.Sleep(50 * time.Millisecond) {
			if s := o.ask(t, bank.Partner.Address, "GET", "tasks/"+o.seen[0].task, ""); s.state == completed || s.state == canceled {
				break
			} else if time.Now().After(deadline) {
				t.Fatalf("%s never ends: %s", o.id, testkit.Must(bank.Run(t.Context(), "dispatch", "show", s.task)))
			}
		}
	}
	h.stored, h.books = map[string]string{}, testkit.Must(bank.Books(t.Context()))
	ends, retried := map[string]int{}, 0
	for _, phase := range []string{"queued", "waiting", "manual", "ended"} {
		for line := range strings.Lines(testkit.Must(bank.Run(t.Context(), "dispatch", "list", "--json", "--phase", phase))) {
			var task struct{ ID, State string }
			must(t, json.Unmarshal([]byte(line), &task))
			h.stored[task.ID] = task.State
			ends[task.State]++
			if slices.ContainsFunc(h.books[task.ID], func(e deployment.Entry) bool { return e.Attempt > 1 }) {
				retried++
			}
		}
	}
	t.Logf("-seed %d: kills %v; tasks %v, of which %d took effect in a later attempt", seed, kills, ends, retried)
	must(t, h.check())
}

// killServices kills each of the victims in turn, in a seeded order, and PostgreSQL for one that is nil. It returns the counts.
func killServices(t *testing.T, count int, victims []*child.Process, server *testkit.Postgres, served *atomic.Int64) map[string]int {
	random, kills := rand.New(rand.NewPCG(cmp.Or(*seedFlag, 1), 99)), map[string]int{}
	for kill := range count {
		if kill%len(victims) == 0 {
			random.Shuffle(len(victims), func(i, j int) { victims[i], victims[j] = victims[j], victims[i] })
		}
		before := served.Load()
		testkit.Eventually(t, "a client is served, so that the kill meets work", func() bool { return served.Load() > before })
		time.Sleep(time.Duration(random.IntN(80)) * time.Millisecond)
		if victim := victims[kill%len(victims)]; victim != nil {
			must(t, errors.Join(victim.Kill(), victim.Start(t.Context())))
			kills[victim.Name]++
		} else {
			server.Kill()
			server.Start()
			kills["postgres"]++
		}
	}
	return kills
}

// place sends the message until it is acknowledged, and sometimes again after that.
func (o *order) place(t *testing.T, adapter string, random *rand.Rand) {
	message := fmt.Sprintf(`{"message":{"messageId":%[1]q,"role":"ROLE_USER","parts":[{"text":%[1]q}],"metadata":{"sample":{"steps":%d,"stall_before":%d,"stall_inside":1,"stall_after":%d}}},`+
		`"configuration":{"returnImmediately":true}}`, o.id, o.steps, random.IntN(60), random.IntN(60))
	task := o.ask(t, adapter, "POST", "message:send", message).task
	if random.IntN(4) == 0 {
		o.ask(t, adapter, "POST", "message:send", message)
	}
	if o.cancels {
		time.Sleep(time.Duration(random.IntN(120)) * time.Millisecond)
		o.ask(t, adapter, "POST", "tasks/"+task+":cancel", "{}")
	}
}

// ask tries again after an outage, as a client should. Any other refusal fails the run.
func (o *order) ask(t *testing.T, adapter, method, path, body string) sighting {
	type task struct {
		ID        string
		Status    struct{ State string }
		Artifacts []struct{ Parts []struct{ Text string } }
	}
	for ; t.Context().Err() == nil; time.Sleep(30 * time.Millisecond) {
		request := testkit.Must(http.NewRequestWithContext(t.Context(), method, "http://"+adapter+"/dispatch/"+path, strings.NewReader(body)))
		request.Header = http.Header{"A2a-Version": {"1.0"}, "Content-Type": {"application/json"}}
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			continue
		}
		text, err := io.ReadAll(response.Body)
		if _ = response.Body.Close(); err != nil || response.StatusCode >= 500 {
			continue
		}
		var answer struct {
			task
			Task *task
		}
		if response.StatusCode != http.StatusOK || json.Unmarshal(text, &answer) != nil {
			if !strings.Contains(string(text), "TASK_NOT_CANCELABLE") {
				t.Errorf("%s: %s: %s", o.id, path, text)
			}
			break
		}
		shown := cmp.Or(answer.Task, &answer.task)
		s := sighting{task: shown.ID, state: shown.Status.State}
		if len(shown.Artifacts) > 0 {
			s.artifact = shown.Artifacts[0].Parts[0].Text
		}
		o.seen = append(o.seen, s)
		return s
	}
	return sighting{}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
