package fuzz

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
)

// A message tells the agent how its turn is to go.
type message struct {
	ID   string `json:"messageId"`
	Task string `json:"taskId,omitempty"`
	Plan plan   `json:"metadata"`
}

type plan struct {
	Chunks int
	Pace   time.Duration
	Ending string
	// Recap opens a later turn with the task as the last one left it, as some SDKs do.
	Recap bool
}

// A delivery is one arrival of a message, and the steps of the turn that it caused.
type delivery struct {
	task        string
	first, last int
}

// An agent is an A2A upstream. It works on whether or not anyone listens, and
// never repeats an event, so what a gateway misses is gone.
type agent struct {
	mu         sync.Mutex
	scripts    map[string]*script
	deliveries map[string][]delivery // by message
	changed    chan struct{}
}

func newAgent() *agent {
	return &agent{scripts: map[string]*script{}, deliveries: map[string][]delivery{}, changed: make(chan struct{})}
}

func (a *agent) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	resource, verb, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/a2a/"), ":")
	if resource == "message" {
		a.serveSend(w, r, verb == "stream")
		return
	} else if testbed.AnswerProbe(w, r) {
		return
	}
	a.mu.Lock()
	s := a.scripts[strings.TrimPrefix(resource, "tasks/")]
	task, now, number := encode(s.task()), s.latest(), len(s.steps)
	a.mu.Unlock()
	switch {
	case verb != "subscribe":
		_, _ = io.WriteString(w, task)
	case now.state == completed:
		w.WriteHeader(http.StatusBadRequest)
	default:
		if writeEvent(w, now.whole); !now.rests() {
			a.watch(r, s, number+1, func(next step) bool { writeEvent(w, next.event); return !next.rests() })
		}
	}
}

func (a *agent) serveSend(w http.ResponseWriter, r *http.Request, streams bool) {
	var body struct{ Message message }
	if json.NewDecoder(r.Body).Decode(&body) != nil {
		panic(http.ErrAbortHandler) // it was cut
	}
	body.Message.ID = body.Message.ID[:strings.LastIndex(body.Message.ID, "-")] // less the one caller's suffix
	s, turn := a.begin(body.Message)
	if s == nil {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	left := turn.last - turn.first + 1
	a.watch(r, s, turn.first, func(next step) bool {
		if left--; streams {
			writeEvent(w, next.event)
		} else if left == 0 {
			_, _ = io.WriteString(w, next.whole)
		}
		return left > 0
	})
}

func writeEvent(w http.ResponseWriter, data string) {
	w.Header().Set("Content-Type", "text/event-stream")
	_, _ = fmt.Fprintf(w, "data: %s\n\n", data)
	_ = http.NewResponseController(w).Flush()
}

// begin starts a turn, unless the task is not waiting for one.
func (a *agent) begin(m message) (s *script, turn delivery) {
	a.update(func() {
		turn.task = cmp.Or(m.Task, "task-"+m.ID)
		defer func() { a.deliveries[m.ID] = append(a.deliveries[m.ID], turn) }()
		if s = a.scripts[turn.task]; s == nil {
			s = newScript(turn.task)
			a.scripts[s.id] = s
		} else if s.state != inputRequired {
			s = nil
			return
		}
		if turn.first = len(s.steps) + 1; turn.first == 1 || m.Plan.Recap {
			s.emitSnapshot()
		}
		s.emitStatus(working)
		turn.last = len(s.steps) + m.Plan.Chunks + 1
		go a.work(s, m.Plan)
	})
	return s, turn
}

func (a *agent) work(s *script, p plan) {
	for range p.Chunks {
		time.Sleep(p.Pace)
		a.update(s.emitChunk)
	}
	time.Sleep(p.Pace)
	a.update(func() { s.emitStatus(p.Ending) })
}

func (a *agent) update(change func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	change()
	close(a.changed)
	a.changed = make(chan struct{})
}

// watch visits the steps from a number on, while visit and the request last.
func (a *agent) watch(r *http.Request, s *script, from int, visit func(step) bool) {
	for r.Context().Err() == nil {
		a.mu.Lock()
		fresh, changed := s.steps[from-1:], a.changed
		a.mu.Unlock()
		for _, next := range fresh {
			if from++; !visit(next) {
				return
			}
		}
		select {
		case <-changed:
		case <-r.Context().Done():
		}
	}
}

// truth returns all that the agent has done, and whether a turn is under way.
func (a *agent) truth() (steps map[string][]step, deliveries map[string][]delivery, busy bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	steps = map[string][]step{}
	for id, s := range a.scripts {
		steps[id], busy = s.steps, busy || !s.latest().rests()
	}
	return steps, maps.Clone(a.deliveries), busy
}
