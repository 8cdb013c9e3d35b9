package envelope

import "slices"

// The frame types, and the seal line of a frame that a later seal covers.
const (
	frameStarted   = "bank.stream-started"
	frameEvent     = "bank.signed-event"
	frameRedacted  = "bank.redacted-event"
	frameCompleted = "bank.stream-completed"
	noSeal         = "{}"
)

// frameType returns one of those types without a copy, or "".
func frameType(name []byte) string {
	for _, known := range [...]string{frameEvent, frameRedacted, frameStarted, frameCompleted} {
		if string(name) == known {
			return known
		}
	}
	return ""
}

// A Reason says why a stream ended.
type Reason string

// The reasons. All but ReasonComplete reach an agent as an error.
const (
	ReasonComplete      Reason = "complete"
	ReasonUpstreamError Reason = "upstream_error"
	ReasonDenied        Reason = "denied"
	ReasonExpired       Reason = "expired"
	ReasonLimit         Reason = "limit"
	ReasonUnavailable   Reason = "unavailable"
)

var reasons = []Reason{ReasonComplete, ReasonUpstreamError, ReasonDenied, ReasonExpired, ReasonLimit, ReasonUnavailable}

// A chain is the running hash of a stream, computed alike on both sides.
type chain struct {
	c0, last Digest
	events   uint64
}

func startChain(head []byte) chain {
	c0 := hash(domainStarted, head)
	return chain{c0: c0, last: c0}
}

func (c *chain) addSummary(summary []byte) {
	c.last = hash(domainCompleted, c.last[:], summary)
}

func (c *chain) summary(reason Reason) []byte {
	return beginRecord(nil).
		number("event_count", c.events).
		hex("final_chain_hash", c.last[:]).
		text("reason", []byte(reason)).
		end()
}

// checkSummary holds a summary against the chain, and returns its reason.
func (c *chain) checkSummary(record []byte) (Reason, error) {
	var final Digest
	r := readRecord("summary", record)
	count := r.member("event_count").number(0, maxNumber)
	r.member("final_chain_hash").hex(final[:])
	reason := Reason(r.member("reason").text())
	r.require(slices.Contains(reasons, reason), "has an unknown reason")
	if err := r.finish(); err != nil {
		return "", err
	}
	if count != c.events || final != c.last {
		return "", fail(ErrBrokenChain, "the summary of %d events does not match the %d that came", count, c.events)
	}
	return reason, nil
}

// An unsealedRun measures consecutive frames without a seal, which a verifier must hold.
type unsealedRun struct {
	frames, bytes int
}

func (r *unsealedRun) add(joinedData int) {
	r.frames++
	r.bytes += joinedData
}

func (r *unsealedRun) tooLong() bool { return r.frames > maxRunFrames || r.bytes > maxRunBytes }
