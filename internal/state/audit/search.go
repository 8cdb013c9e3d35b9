package audit

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"
)

// A Record is a refusal, or an intent together with its outcome.
type Record struct {
	Chain string    `json:"chain"`
	Seq   uint64    `json:"seq"`
	Time  time.Time `json:"time"`
	Ended time.Time `json:"ended,omitzero"`
	Call
	Outcome
	Result Result `json:"result"`
}

// A Result says what a caller got.
type Result string

// The results.
const (
	Refused  Result = "refused"
	Received Result = "received" // an answer below 400, or at least one event
	Nothing  Result = "nothing"  // it was allowed, and got an error or an empty stream
	Unknown  Result = "unknown"  // it is still open, or the gateway died
)

func resultOf(o Outcome) Result {
	if o.Events > 0 || o.End == "" && o.Code == "" && o.Status < http.StatusBadRequest {
		return Received
	}
	return Nothing
}

// A Query selects the records that match all that it sets.
type Query struct {
	App, Subject, Tool string
	// Request and Definition are hex digests, or their beginnings.
	Request, Definition string
	// Resource is "KIND:ID", or an ID of any kind.
	Resource string
	// Since and Until select the calls that were open at some time between them.
	Since, Until time.Time
	Results      []Result
	Alerts       bool
}

func (q *Query) matchesCall(e *Entry) bool {
	begins := func(want, got string) bool { return strings.HasPrefix(got, strings.ToLower(want)) }
	return is(q.App, e.App) && is(q.Subject, e.Subject) && is(q.Tool, e.Tool) &&
		begins(q.Request, e.Request) && begins(q.Definition, e.Definition) && (q.Until.IsZero() || e.Time.Before(q.Until))
}

func is(want, got string) bool { return want == "" || clip(want) == got }

func (q *Query) names(resource string) bool {
	kind, _, _ := strings.Cut(resource, ":")
	return is(q.Resource, resource) || is(kind+":"+q.Resource, resource)
}

// matchesEnd has the resources, to which a call's answer may add.
func (q *Query) matchesEnd(r *Record) bool {
	return (q.Resource == "" || slices.ContainsFunc(r.Resources, q.names)) &&
		(r.Ended.IsZero() || !r.Ended.Before(q.Since)) && (r.Alert || !q.Alerts) &&
		(len(q.Results) == 0 || slices.Contains(q.Results, r.Result))
}

// Search verifies the log, and meanwhile shows the matches to found: chain by
// chain, as they ended. They are as good as the report.
func (s Source) Search(q Query, found func(*Record) error) (*Report, error) {
	open := map[*Chain]map[uint64]*Record{}
	emit := func(r *Record) error {
		if !q.matchesEnd(r) {
			return nil
		}
		return found(r)
	}
	abandon := func(c *Chain, ended time.Time) error {
		defer delete(open, c)
		for _, seq := range slices.Sorted(maps.Keys(open[c])) {
			open[c][seq].Ended = ended
			if err := emit(open[c][seq]); err != nil {
				return err
			}
		}
		return nil
	}
	report, err := s.Verify(func(c *Chain, e *Entry) error {
		switch {
		case e.Kind == KindStart:
			return abandon(c, e.Time)
		case e.Kind == KindRefusal && q.matchesCall(e):
			return emit(&Record{c.Name, e.Seq, e.Time, e.Time, e.Call, e.Outcome, Refused})
		case e.Kind == KindIntent && q.matchesCall(e):
			if open[c] == nil {
				open[c] = map[uint64]*Record{}
			}
			open[c][e.Seq] = &Record{Chain: c.Name, Seq: e.Seq, Time: e.Time, Call: e.Call, Result: Unknown}
		case e.Kind == KindGiven && open[c][e.Intent] != nil:
			r := open[c][e.Intent]
			r.Resources = slices.Compact(slices.Sorted(slices.Values(append(r.Resources, e.Resources...))))
		case e.Kind == KindGiven && q.Resource != "" && q.matchesCall(e): // its caller had left, and its own record lacks the task
			return emit(&Record{Chain: c.Name, Seq: e.Intent, Time: e.Time, Ended: e.Time, Call: e.Call, Result: Nothing})
		case e.Kind == KindOutcome && open[c][e.Intent] != nil:
			r := open[c][e.Intent]
			delete(open[c], e.Intent)
			r.Ended, r.Decision, r.Outcome, r.Result = e.Time, cmp.Or(e.Decision, r.Decision), e.Outcome, resultOf(e.Outcome)
			return emit(r)
		}
		return nil
	})
	for i := 0; err == nil && i < len(report.Chains); i++ {
		err = abandon(report.Chains[i], time.Time{})
	}
	return report, err
}
