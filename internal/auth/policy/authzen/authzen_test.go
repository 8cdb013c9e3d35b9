package authzen_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/url"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/auth/policy"
	"github.com/qifeng-gateway/qifeng/internal/auth/policy/authzen"
	"github.com/qifeng-gateway/qifeng/internal/config/settings"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

const (
	allow = `{"decision":true}`
	token = "the-secret-token"
)

// A rig is a client and the server that it asks.
type rig struct {
	*authzen.Client
	requests atomic.Int64
}

func start(t *testing.T, handler http.HandlerFunc, adjust ...func(*authzen.Options)) *rig {
	r := new(rig)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		r.requests.Add(1)
		handler(w, request)
	}))
	t.Cleanup(server.Close)
	options := settings.DefaultAuthZEN
	options.URL, options.Token, options.Timeout = testkit.Must(url.Parse(server.URL+"/bank")), token, time.Minute
	for _, change := range adjust {
		change(&options)
	}
	r.Client = authzen.New(options)
	return r
}

func reply(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func hang(_ http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body) // or the server does not notice the client leave
	<-r.Context().Done()
}

func questions(n int) (all []policy.Question) {
	subject := &policy.Entity{Type: "user", ID: "u1"}
	for i := range n {
		all = append(all, policy.Question{Subject: subject, Action: "read", Resource: policy.Entity{Type: "task", ID: fmt.Sprint("t", i)}})
	}
	return all
}

func (r *rig) expectError(t *testing.T, asked []policy.Question, want string) {
	t.Helper()
	got, err := r.Decide(t.Context(), asked)
	if got != nil || err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), token) {
		t.Errorf("got %v and %v, want %q", got, err, want)
	}
}

func (r *rig) expectAllow(t *testing.T) {
	t.Helper()
	if got, err := r.Decide(t.Context(), questions(1)); err != nil || !got[0].Allow {
		t.Errorf("got %v and %v", got, err)
	}
}

func TestRequestsFollowTheStandard(t *testing.T) {
	asked := questions(2)
	asked[0].Subject.Properties = policy.Properties{"roles": []string(nil), "tenant": `"甲"`}
	asked[0].Context, asked[1].Context = policy.Properties{"proof": "dpop"}, policy.Properties{"proof": "dpop"}
	const (
		subject = `"subject":{"type":"user","id":"u1","properties":{"roles":[],"tenant":"\"甲\""}}`
		item    = `"action":{"name":"read"},"resource":{"type":"task","id":"t%d"}`
	)
	for i, want := range []string{
		fmt.Sprintf(`POST /bank/access/v1/evaluation {`+subject+`,`+item+`,"context":{"proof":"dpop"}}`, 0),
		fmt.Sprintf(`POST /bank/access/v1/evaluations {`+subject+`,"context":{"proof":"dpop"},"evaluations":[{`+item+`},{`+item+`}]}`, 0, 1),
	} {
		r := start(t, func(w http.ResponseWriter, r *http.Request) {
			if got := fmt.Sprintf("%s %s %s", r.Method, r.URL, testkit.Must(io.ReadAll(r.Body))); got != want {
				t.Errorf("got  %s\nwant %s", got, want)
			}
			if h := r.Header; h.Get("Authorization") != "Bearer "+token || h.Get("Content-Type") != "application/json" || h.Get("X-Request-ID") == "" {
				t.Errorf("got %v", h)
			}
			w.Header().Set("X-Request-ID", r.Header.Get("X-Request-ID"))
			_, _ = io.WriteString(w, []string{allow, `{"evaluations":[` + allow + `,` + allow + `]}`}[i])
		})
		if got, err := r.Decide(t.Context(), asked[:i+1]); err != nil || len(got) != i+1 || !got[i].Allow {
			t.Errorf("got %v and %v", got, err)
		}
	}
}

type request struct {
	Subject, Resource *struct{ ID string }
	Context           *struct{ Proof string }
	Evaluations       []request
}

// echo applies a batch's defaults, and gives back what it understood as the rule's name.
func echo(w http.ResponseWriter, r *http.Request) {
	var top request
	_ = json.NewDecoder(r.Body).Decode(&top)
	answer := func(item request) any {
		if item.Subject == nil {
			item.Subject = top.Subject
		}
		if item.Context == nil {
			item.Context = top.Context
		}
		rule := item.Subject.ID + " " + item.Resource.ID
		if item.Context != nil {
			rule += " " + item.Context.Proof
		}
		return map[string]any{"decision": item.Subject.ID == "u1", "context": map[string]any{"rules": []string{rule}}}
	}
	if strings.HasSuffix(r.URL.Path, "/evaluation") {
		_ = json.NewEncoder(w).Encode(answer(top))
		return
	}
	var answers []any
	for _, item := range top.Evaluations {
		answers = append(answers, answer(item))
	}
	_ = json.NewEncoder(w).Encode(map[string]any{"evaluations": answers})
}

func TestEachAnswerMeetsItsQuestion(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 5))
	for _, size := range []int{1, 2, 3, 50} {
		var underWay atomic.Int64
		r := start(t, func(w http.ResponseWriter, r *http.Request) {
			if n := underWay.Add(1); n > 3 {
				t.Errorf("%d requests are under way", n)
			}
			time.Sleep(time.Millisecond)
			underWay.Add(-1)
			echo(w, r)
		}, func(o *authzen.Options) { o.BatchSize, o.Parallel = size, 3 })
		for _, n := range []int{0, 1, 2, 50, 51, 120} {
			asked := questions(n)
			var want []policy.Decision
			for i := range asked {
				q := &asked[i]
				q.Subject = &policy.Entity{Type: "user", ID: fmt.Sprint("u", random.IntN(2))}
				rule := q.Subject.ID + " " + q.Resource.ID
				if proof := []string{"", "dpop", "mtls"}[random.IntN(3)]; proof != "" {
					q.Context, rule = policy.Properties{"proof": proof}, rule+" "+proof
				}
				want = append(want, policy.Decision{Allow: q.Subject.ID == "u1", Rules: []string{rule}})
			}
			got, err := r.Decide(t.Context(), asked)
			if requests := int(r.requests.Swap(0)); err != nil || !reflect.DeepEqual(got, want) || requests != (n+size-1)/size {
				t.Errorf("%d by %d: %d requests gave %v and %v", n, size, requests, got, err)
			}
		}
	}
}

func TestEscapedIDsStayDistinct(t *testing.T) {
	r := start(t, echo, func(o *authzen.Options) { o.EscapeIDs = true })
	for id, want := range map[string]string{"/a2a/": "/a2a/", "service:a b": "service%3Aa%20b", "a+b#*": "a%2Bb%23%2A", "%2F": "%252F"} {
		asked := questions(1)
		asked[0].Resource.ID = id
		if got := testkit.Must(r.Decide(t.Context(), asked))[0].Rules[0]; got != "u1 "+want {
			t.Errorf("%s: got %s", id, got)
		}
	}
}

func TestOddAnswersAreErrors(t *testing.T) {
	for _, item := range []string{
		``, `true`, `null`, `[]`, `{}`, `<html>`, `{"decision":"true"}`, `{"decision":1}`, `{"decision":null}`, `{"Decision":true}`,
		`{"decision":true`, allow + allow, `{"decision":false,"decision":true}`, `{"decision":true,"DECISION":false}`,
		`{"decision":true,"context":{"error":"oops"}}`, `{"decision":false,"context":{"error":{"status":500}}}`,
		`{"decision":false,"context":{"error":{"status":429}}}`, `{"decision":true,"pad":"` + strings.Repeat("x", 1<<20) + `"}`,
	} {
		t.Run(fmt.Sprintf("%.60s", item), func(t *testing.T) {
			start(t, reply(200, item)).expectError(t, questions(1), "the PDP at")
			start(t, reply(200, `{"evaluations":[`+allow+`,`+item+`]}`)).expectError(t, questions(2), "the PDP at")
		})
	}
	for batch, want := range map[string]string{
		allow:                             "not a list",
		`{"evaluations":` + allow + `}`:   "not a list",
		`{"evaluations":[` + allow + `]}`: "1 answers to 2",
		`{"evaluations":[` + allow + `,` + allow + `,` + allow + `]}`: "3 answers to 2",
	} {
		start(t, reply(200, batch)).expectError(t, questions(2), want)
	}
	for _, status := range []int{201, 204, 400, 401, 403, 404, 429, 500, 503} {
		start(t, reply(status, `{"decision":true,"token":"`+token+`"}`)).expectError(t, questions(1), fmt.Sprint("status ", status))
	}
}

func TestFreeFormContextsAreBorne(t *testing.T) {
	for answer, want := range map[string]bool{
		` { "extra": 1, "decision" : true, "context": {"rules": [1], "reason": {}} } `: true,
		`{"decision":true,"context":null}`:                                             true,
		`{"decision":false,"context":{"error":{"status":404}}}`:                        false,
	} {
		if got, err := start(t, reply(200, answer)).Decide(t.Context(), questions(1)); err != nil || !reflect.DeepEqual(got[0], policy.Decision{Allow: want}) {
			t.Errorf("%s: got %v and %v", answer, got, err)
		}
	}
}

func TestAnswersMustBeWholeAndOurs(t *testing.T) {
	withHeader := func(name, value string, status int) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set(name, value)
			reply(status, allow)(w, r)
		}
	}
	start(t, withHeader("Content-Length", "99", 200)).expectError(t, questions(1), "unexpected EOF")
	start(t, withHeader("X-Request-ID", "other", 200)).expectError(t, questions(1), "X-Request-ID")
	start(t, withHeader("X-Request-ID", "other", 200), func(o *authzen.Options) { o.IgnoreRequestID = true }).expectAllow(t)
	moved := start(t, withHeader("Location", "/elsewhere", 307))
	if moved.expectError(t, questions(1), "status 307"); moved.requests.Load() != 1 {
		t.Error("the redirect was followed")
	}
}

func TestBadQuestionsAreNotSent(t *testing.T) {
	r := start(t, reply(200, allow), func(o *authzen.Options) { o.BreakerFailures = 1 })
	for want, spoil := range map[string]func(*policy.Question){
		"no subject": func(q *policy.Question) { q.Subject = nil },
		"not UTF-8":  func(q *policy.Question) { q.Resource.ID = "\xff" },
		"float64":    func(q *policy.Question) { q.Context = policy.Properties{"n": 1.5} },
	} {
		asked := questions(2)
		spoil(&asked[1])
		r.expectError(t, asked, want)
	}
	if r.expectAllow(t); r.requests.Load() != 1 {
		t.Errorf("%d requests", r.requests.Load())
	}
}

func TestSilenceEndsAtTheDeadline(t *testing.T) {
	stall := func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, allow)
		w.(http.Flusher).Flush()
		hang(w, r)
	}
	for _, handler := range []http.HandlerFunc{hang, stall} {
		r := start(t, handler, func(o *authzen.Options) {
			o.Timeout, o.BreakerFailures, o.BreakerPause = 250*time.Millisecond, 1, time.Hour
		})
		r.expectError(t, questions(500), "no answer in 250ms")
		r.expectError(t, questions(1), "not being asked")
	}
}

func TestOneCallerCannotOpenTheBreaker(t *testing.T) {
	r := start(t, func(w http.ResponseWriter, r *http.Request) {
		switch body := string(testkit.Must(io.ReadAll(r.Body))); {
		case strings.Contains(body, `"t0"`):
			reply(200, allow)(w, r)
		case strings.Contains(body, `"t1"`):
			hang(w, r)
		default:
			reply(400, "")(w, r)
		}
	}, func(o *authzen.Options) {
		o.Timeout, o.BatchSize, o.BreakerFailures, o.BreakerPause = 2*time.Second, 1, 1, time.Hour
	})

	impatient, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if _, err := r.Decide(impatient, questions(2)[1:]); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
	r.expectError(t, questions(3)[2:], "status 400")
	r.expectError(t, questions(2), "1 of 2 in 2s")
	r.expectAllow(t)
}

func TestBreakerSparesAFailingServerAndRecovers(t *testing.T) {
	var healthy atomic.Bool
	failing := func(w http.ResponseWriter, _ *http.Request) {
		if !healthy.Load() {
			w.WriteHeader(503)
		}
		_, _ = io.WriteString(w, allow)
	}
	r := start(t, failing, func(o *authzen.Options) { o.BreakerPause = time.Hour })
	for range 5 {
		r.expectError(t, questions(1), "status 503")
	}
	if r.expectError(t, questions(1), "not being asked"); r.requests.Load() != 5 {
		t.Errorf("%d requests", r.requests.Load())
	}

	r = start(t, failing, func(o *authzen.Options) { o.BreakerFailures, o.BreakerPause = 1, 20*time.Millisecond })
	r.expectError(t, questions(1), "status 503")
	healthy.Store(true)
	testkit.Eventually(t, "it is asked again", func() bool { _, err := r.Decide(t.Context(), questions(1)); return err == nil })
	r.expectAllow(t)
}

func TestDiscovery(t *testing.T) {
	discovering := func(metadata string) *rig {
		return start(t, func(w http.ResponseWriter, r *http.Request) {
			switch r.Method + " " + r.URL.Path {
			case "GET /.well-known/authzen-configuration/bank":
				_, _ = io.WriteString(w, strings.ReplaceAll(metadata, "@", "http://"+r.Host))
			case "POST /own/evaluation", "POST /own/batch":
				echo(w, r)
			default:
				t.Errorf("got %s %s", r.Method, r.URL)
			}
		}, func(o *authzen.Options) { o.Discover = true })
	}
	const single = `{"policy_decision_point":"@/bank","access_evaluation_endpoint":"@/own/evaluation"`
	for metadata, requests := range map[string]int64{single + `}`: 1 + 2*3, single + `,"access_evaluations_endpoint":"@/own/batch"}`: 1 + 2} {
		r := discovering(metadata)
		for range 2 {
			if got, err := r.Decide(t.Context(), questions(3)); err != nil || !got[2].Allow {
				t.Errorf("got %v and %v", got, err)
			}
		}
		if r.requests.Load() != requests {
			t.Errorf("%s: %d requests", metadata, r.requests.Load())
		}
	}

	other := start(t, echo)
	for metadata, want := range map[string]string{
		`[]`:                                  "malformed",
		`{"policy_decision_point":"@/other"}`: "the metadata is for",
		`{"policy_decision_point":"@/bank"}`:  "is missing",
		single + `,"access_evaluations_endpoint":"` + other.Version() + `/batch"}`: "is not on",
	} {
		discovering(metadata).expectError(t, questions(2), want)
	}
	if other.requests.Load() != 0 {
		t.Error("another server was asked")
	}
}

func TestOnlyADecisionShowsHealth(t *testing.T) {
	for status, healthy := range map[int]bool{200: true, 400: false, 401: false, 404: false, 413: false, 422: false, 500: false} {
		if err := start(t, reply(status, `{"decision":false}`)).Ping(t.Context()); (err == nil) != healthy {
			t.Errorf("status %d: got %v", status, err)
		}
	}

	reservesColons := func(w http.ResponseWriter, r *http.Request) {
		var question struct{ Subject struct{ ID string } }
		if json.NewDecoder(r.Body).Decode(&question) != nil || strings.Contains(question.Subject.ID, ":") {
			w.WriteHeader(http.StatusBadRequest)
		}
		_, _ = io.WriteString(w, allow)
	}
	for _, escaped := range []bool{false, true} {
		if err := start(t, reservesColons, func(o *authzen.Options) { o.EscapeIDs = escaped }).Ping(t.Context()); (err == nil) != escaped {
			t.Errorf("with escape_ids %v: got %v", escaped, err)
		}
	}
}
