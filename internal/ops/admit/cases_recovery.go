package admit

import (
	"sync"

	"github.com/qifeng-gateway/qifeng/proxy/adapter"
)

// Lines that many cases expect.
const (
	sawTask     = "POST /desk/message:stream for service:agent"
	sawRates    = "GET /http/rates for service:agent"
	sawTicker   = "GET /http/ticker for service:agent"
	loggedTask  = "service:agent SendStreamingMessage → allow "
	loggedGet   = "service:agent GET → allow "
	wholeOfTask = "submitted, working, artifact, completed"
)

var recovery = []scenario{{
	title:    "A gateway is killed during a task, and the agent sees one stream",
	outcome:  "submitted, working; completed; with its artifact",
	upstream: []string{sawTask},
	audit:    []string{loggedTask + "(no outcome)", "service:agent SubscribeToTask → allow complete"},
	play: func(t *trial) string {
		send := task("m", "the draft").via(t, 0)
		send.partner = func(c *adapter.Config) { c.ResumeFor = caseTimeout }
		stream := t.open(send).read(2)
		before := stream.String()
		if t.ok(t.gateway(0).Kill()); len(t.Gateways) == 1 {
			t.ok(t.gateway(0).Start(t.ctx))
		}
		stream.read(1) // the resync, which declares the gap
		t.gate.open()
		return then(before, stream.rest().last(), whether(stream.has(`"artifactId"`), "with its artifact"))
	},
}, {
	title:    "An agent leaves, and later gets exactly the rest from the other gateway",
	outcome:  "submitted, working; artifact, completed",
	upstream: []string{sawTask},
	audit:    []string{loggedTask + "aborted", "service:agent SubscribeToTask → allow complete"},
	play: func(t *trial) string {
		first := t.open(newTask().via(t, 0)).read(2).leave()
		t.awaitEnd()
		t.gate.open()
		return then(first, t.ask(onDesk(post("/desk/tasks/"+first.task+":subscribe", "")).with("Last-Event-ID", first.cursor).via(t, 1)))
	},
}, {
	title:    "One message is sent eight times at once, to both gateways",
	outcome:  wholeOfTask + " ×8; one task",
	upstream: []string{sawTask},
	audit:    []string{loggedTask + "complete ×8"},
	play: func(t *trial) string {
		t.gate.open()
		var answers [8]*answer
		var senders sync.WaitGroup
		for i := range answers {
			senders.Go(func() { answers[i] = t.ask(task("m", "the draft").via(t, i)) })
		}
		senders.Wait()
		streams, tasks := tally{}, tally{}
		for _, a := range answers {
			streams[a.String()]++
			tasks[a.task]++
		}
		return then(streams, whether(len(tasks) == 1, "one task"))
	},
}, {
	title:    "An idempotency key is used again: with the same body, and with another",
	outcome:  "200; 200; 409 idempotency_conflict",
	upstream: []string{"POST /http/drafts for service:agent"},
	audit:    []string{"service:agent POST → allow 200 ×2", "service:agent POST → allow 409 idempotency_conflict"},
	play: func(t *trial) string {
		t.gate.open()
		return then(t.ask(draft("1").via(t, 0)), t.ask(draft("1").via(t, 1)), t.ask(draft("2")))
	},
}, {
	title:    "A gateway is killed before the upstream answers, and the call is not made again",
	outcome:  "502 gateway_unreachable; 409 outcome_unknown",
	upstream: []string{"POST /http/drafts for service:agent"},
	audit:    []string{"service:agent POST → allow (no outcome)", "service:agent POST → allow 409 outcome_unknown"},
	play: func(t *trial) string {
		first := make(chan *answer)
		go func() { first <- t.ask(draft("1").via(t, 0)) }()
		t.await("the upstream has the call", func() bool { return t.gate.waiting.Load() > 0 })
		t.crash(0)
		t.gate.open()
		return then(<-first, t.ask(draft("1").via(t, 1)))
	},
}, {
	title:      "Redis is killed: calls are refused, and a task's history is whole afterwards",
	needsParts: true,
	outcome:    wholeOfTask + "; 503 unavailable; " + wholeOfTask + "; the same bytes",
	upstream:   []string{sawTask},
	audit:      []string{loggedTask + "complete ×2", "counted: unavailable ×1+"},
	play: func(t *trial) string {
		t.gate.open()
		before := t.ask(task("m", "the draft"))
		t.ok(t.Redis.Kill())
		during := t.ask(get("/http/rates"))
		t.ok(t.Redis.Start(t.ctx))
		t.awaitService()
		after := t.ask(task("m", "the draft"))
		return then(before, during, after, whether(after.content == before.content, "the same bytes"))
	},
}}

func draft(amount string) call {
	return post("/http/drafts", `{"amount":`+amount+`}`).with("Idempotency-Key", "draft-1")
}
