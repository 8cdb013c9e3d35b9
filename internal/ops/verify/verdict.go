package verify

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/ops/console"
	"github.com/qifeng-gateway/qifeng/internal/partner/evidence"
)

// A standing is the second word of an exchange's line.
type standing string

const (
	complete standing = "complete"
	ended    standing = "ended"
	cut      standing = "cut"
	rejected standing = "rejected"
)

func standingOf(r *evidence.Result) standing {
	_, early := errors.AsType[*envelope.EndError](r.Err)
	switch {
	case r.Err == nil:
		return complete
	case early:
		return ended
	case errors.Is(r.Err, envelope.ErrTruncated):
		return cut
	}
	return rejected
}

// conclude gives the verdict on one answer, and answers what was asked about it.
func (j *Job) conclude(r *evidence.Result, asked *questions) error {
	if unreadable, ok := errors.AsType[*fs.PathError](r.Err); ok {
		return console.Usage(unreadable)
	}
	v, about := standingOf(r), console.Printable(details(r))
	if v != rejected && r.Head != nil {
		if err := asked.answer(r); err != nil {
			return fmt.Errorf("rejected: %w (%s)", err, about)
		}
	}
	switch {
	case v == complete:
		fmt.Fprintf(os.Stderr, "authentic and complete: %s, for app %s and request %s\n", about, r.Head.AppID, r.Head.RequestDigest)
		return nil
	case v == ended:
		end, _ := errors.AsType[*envelope.EndError](r.Err)
		return console.Incomplete(fmt.Errorf("authentic, but ended with reason %s: %s", end.Reason, about))
	case v == cut && j.AllowCut && (r.Head != nil || !asked.any()):
		return console.Incomplete(fmt.Errorf("no check failed, but %w (%s)", r.Err, about))
	}
	return fmt.Errorf("rejected: %w (%s)", r.Err, about)
}

func reason(r *evidence.Result) string {
	if r.Err == nil {
		return ""
	}
	return r.Err.Error() + "; "
}

// details says what was verified, and then what the evidence says of the request.
func details(r *evidence.Result) string {
	var parts []string
	add := func(when bool, format string, args ...any) {
		if when {
			parts = append(parts, fmt.Sprintf(format, args...))
		}
	}
	if r.Whole && r.Head != nil {
		add(true, "a whole response with status %d", r.Head.Status)
		add(r.Hidden > 0, "its body not shown (redacted, or encrypted without a key)")
	} else {
		add(!r.Whole, "%d events verified", r.Events)
		add(r.Hidden > 0 && !r.Whole, "%d of them not shown (withheld, redacted, or encrypted without a key)", r.Hidden)
		add(r.Last > 0, "events %d to %d of task %s", r.First, r.Last, r.TaskID)
	}
	if q := r.Request; q != nil {
		add(q.Method != "", "%s %s at %s", q.Method, q.Path, q.Time)
		add(len(q.Omitted) > 0, "unconfirmed without %s", strings.Join(q.Omitted, " and "))
		add(q.Follows != "", "following request %s", q.Follows)
		add(r.Err != nil || q.Outcome != string(complete), "the adapter noted %s", cmp.Or(q.Outcome, "no end"))
	}
	return strings.Join(parts, ", ")
}
