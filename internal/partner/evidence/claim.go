package evidence

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/emmansun/gmsm/sm3"
	"github.com/go-json-experiment/json"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/envelope/sse"
	"github.com/qifeng-gateway/qifeng/internal/files/textfile"
	"github.com/qifeng-gateway/qifeng/internal/partner/rendition"
	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
)

// A Claim is what somebody says that an agent sent and received in one exchange.
// It holds only if the signed and sealed bytes lead there.
type Claim struct {
	// Request and Payload are nil if nothing is claimed. Payload is a body, an event's data, or a whole stream.
	Request, Payload []byte

	// Form is the exchange's, once its request has been seen.
	Form rendition.Form
	// Signed is the request's body as the partner signed it, once Request is proved.
	Signed []byte
	// Unsigned names the members of Request that never reached the bank.
	Unsigned []string

	locked  []lockedPayload // of the entry that is being checked
	events  int
	single  *shown
	matches []Match // the first few
	stream  transcript
}

// A Match is a place in an answer that leads to a claimed payload.
type Match struct {
	// Event counts from 1, and is 0 for a body.
	Event int
	// Sealed is the plaintext that the seal covers, and Exact says that it is the claimed one to the byte.
	Sealed []byte
	Exact  bool
}

func (m Match) String() string {
	if m.Event == 0 {
		return "the body"
	}
	return fmt.Sprint("event ", m.Event)
}

const maxMatches = 10

// shown is one claimed message.
type shown struct {
	sse.Event
	message rendition.Message
}

// A transcript is a claimed stream, as far as it has been matched.
type transcript struct {
	left    []*shown
	matches []Match
	lacks   int // the first sealed event that it leaves out, or 0
}

// asTyped undoes what an editor may have done to JSON or SSE, and cannot have changed their meaning.
func asTyped(text []byte) []byte {
	decoded, err := textfile.Decode(text)
	if err != nil || !bytes.HasPrefix(text, []byte("\ufeff")) && !bytes.Contains(text[:min(4, len(text))], []byte{0}) {
		return text
	}
	return []byte(decoded)
}

func (c *Claim) read(event sse.Event) *shown {
	m := c.Form.Read(event.Data)
	if !m.IsJSON() {
		if typed := c.Form.Read(asTyped(event.Data)); typed.IsJSON() {
			m = typed
		}
	}
	return &shown{event, m}
}

func (c *Claim) readPayload() {
	if c.single = c.read(sse.Event{Data: c.Payload}); c.single.message.IsJSON() {
		return
	}
	text := asTyped(c.Payload)
	if !onlyEvents(string(text)) {
		return
	}
	events := sse.NewReader(io.MultiReader(bytes.NewReader(text), strings.NewReader("\n\n")), envelope.MaxBody)
	for {
		e, err := events.Next()
		if errors.Is(err, io.EOF) {
			return
		} else if err != nil {
			c.stream.left = nil
			return
		}
		c.stream.left = append(c.stream.left, c.read(sse.Event{Type: bytes.Clone(e.Type), ID: bytes.Clone(e.ID), Data: bytes.Clone(e.Data)}))
	}
}

// onlyEvents refuses a stream with any words that its reader would skip, which would seem proved with the rest.
func onlyEvents(text string) bool {
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
	for block := range strings.SplitSeq(text, "\n\n") {
		fields := map[string]int{}
		for line := range strings.SplitSeq(block, "\n") {
			if name, _, _ := strings.Cut(line, ":"); name == "data" || name == "event" || name == "id" {
				fields[name]++
			} else if line != "" && line != strings.TrimSpace(sse.KeepAlive) {
				return false
			}
		}
		if most := min(1, fields["data"]); fields["event"] > most || fields["id"] > most {
			return false
		}
	}
	return true
}

// See takes the links under one seal.
func (c *Claim) See(run []envelope.Link) {
	if c.Payload == nil {
		return
	} else if c.single == nil {
		c.readPayload()
	}
	boxes := map[int][][]byte{}
	for _, l := range c.locked {
		boxes[l.Frame] = append(boxes[l.Frame], l.Box)
	}
	for i := range run {
		link := &run[i]
		if link.PayloadDigest == nil {
			continue
		} else if link.Frame != "" {
			c.events++
		}
		if len(c.matches) < maxMatches {
			if match, ok := c.match(link, boxes[i], c.single); ok {
				c.matches = append(c.matches, match)
			}
		}
		c.follow(link, boxes[i])
	}
}

// match gets the sealed bytes from the claim, the evidence or a box, and translates them itself.
func (c *Claim) match(link *envelope.Link, boxes [][]byte, s *shown) (Match, bool) {
	if link.Matches(s.Data) {
		return Match{c.events, s.Data, true}, true
	}
	candidates := [][]byte{link.Plaintext()}
	for _, box := range boxes {
		candidates = append(candidates, keyFor(link.ChainHash, link.ContentKey(), s.message).open(box))
	}
	covers := func(given []byte) bool { return c.Form.Read(given).Covers(s.message) }
	for _, sealed := range candidates {
		if len(sealed) > 0 && link.Matches(sealed) && slices.ContainsFunc(renditions(c.Form, link, sealed), covers) {
			return Match{c.events, sealed, false}, true
		}
	}
	return Match{}, false
}

// follow takes from the claimed stream what a link accounts for.
func (c *Claim) follow(link *envelope.Link, boxes [][]byte) {
	t, taken := &c.stream, 0
	for i, most := 0, 1; i < len(t.left) && taken < most; {
		match, ok := c.match(link, boxes, t.left[i])
		if ok && c.framedAlike(link, t.left[i].Event) {
			most = len(renditions(c.Form, link, match.Sealed))
			t.left[i], t.matches, taken = t.left[0], append(t.matches, match), taken+1
			t.left, i = t.left[1:], 0
		} else if i++; !c.Form.Held {
			break
		}
	}
	if taken == 0 && t.lacks == 0 && !c.Form.Sifts() && jsonscan.Get(link.Record, "withheld") == nil {
		t.lacks = c.events
	}
}

// framedAlike holds a claimed event's type and ID against its meta record.
func (c *Claim) framedAlike(link *envelope.Link, e sse.Event) bool {
	text := func(name string) string { return jsonscan.TextAt(link.Record, name) }
	id, kind := text("id"), string(e.Type)
	if epoch := text("task_epoch"); epoch != "" {
		id = epoch + "-" + string(jsonscan.Get(link.Record, "task_event_seq"))
	}
	if kind == "message" || kind == "error" && c.Form.CallID != "" && jsonscan.Get(e.Data, "error") != nil {
		kind = text("event")
	}
	return kind == text("event") && (len(e.ID) == 0 || string(e.ID) == id)
}

// ErrNoMatch says that nothing sealed leads to the claimed payload.
var ErrNoMatch = errors.New("the payload does not match")

// Matches says, once all links have been seen, what the payload is. With stream set, it is all of those together.
func (c *Claim) Matches() (matches []Match, stream bool, err error) {
	switch t := c.stream; {
	case len(c.matches) > 0:
		return c.matches, false, nil
	case len(t.matches) == 0:
		return nil, false, ErrNoMatch
	case len(t.left) > 0:
		return nil, true, fmt.Errorf("%w: %d of its events are sealed, and the next is not", ErrNoMatch, len(t.matches))
	case t.lacks > 0:
		return nil, true, fmt.Errorf("%w: it leaves out event %d; to prove one event alone, give only its data", ErrNoMatch, t.lacks)
	default:
		return t.matches, true, nil
	}
}

var errOtherRequest = fmt.Errorf("%w: the request does not match what was signed", envelope.ErrWrongRequest)

// seeRequest holds the claimed request against a base, into which it puts back the lines that the request
// accounts for. The caller then holds the base against the seal and the signature.
func (c *Claim) seeRequest(s *sent, digest envelope.Digest) error {
	if c.Form = s.Form; c.Request == nil {
		return nil
	}
	claimed, q := c.read(sse.Event{Data: c.Request}).message, question{}
	if json.Unmarshal(keyFor(digest, nil, claimed).open(s.Locked), &q) != nil {
		q = question{Body: c.Request}
	}
	for _, line := range q.Lines {
		s.restore([]string{line}) // unless it has been
	}
	signed := rendition.Signed{Method: s.value("@method"), Target: s.value("@path") + s.value("@query"), Body: q.Body}
	switch {
	case envelope.Digest(sm3.Sum(q.Body)).String() != s.value("body-digest"):
		return errOtherRequest
	case bytes.Equal(q.Body, c.Request), q.Asked == nil && c.Form.Read(q.Body).Covers(claimed):
	case q.Asked != nil && c.Form.Read(q.Asked.Body).Covers(claimed) && c.Form.Leads(*q.Asked, signed):
		c.Unsigned = c.Form.Unsigned(*q.Asked)
	default:
		return errOtherRequest
	}
	c.Signed = q.Body
	return nil
}
