package guard

import (
	"bytes"
	"context"
	"maps"
	"mime"
	"net/http"
	"slices"
	"unicode/utf8"

	"golang.org/x/text/encoding/htmlindex"

	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/transport/memory"
	"github.com/qifeng-gateway/qifeng/internal/transport/relay"
)

// A Guard screens one answer for one receiver.
type Guard struct {
	inspector
	progressOnly bool
	tally        tally
}

// An Origin is what the guard needs of a stream, besides its events.
type Origin struct {
	Past Past
}

// Covers reports whether g keeps back all that another would. A nil Guard keeps nothing back.
func (g *Guard) Covers(other *Guard) bool {
	if g == nil || other == nil {
		return other == nil
	}
	for kind, v := range other.detector.verdicts {
		if v.action > g.detector.verdicts[kind].action {
			return false
		}
	}
	for _, rule := range other.paths {
		if !slices.ContainsFunc(g.paths, func(own pathRule) bool { return own.action >= rule.action && slices.Equal(own.path, rule.path) }) {
			return false
		}
	}
	return (g.progressOnly || !other.progressOnly) && (g.binary.action >= other.binary.action || !other.inspects())
}

// Screen changes an answer to what the receiver may have, or refuses it. It gives up when ctx
// ends. The bytes and headers that it was given stay as they are, since a ledger may share them.
func (g *Guard) Screen(ctx context.Context, answer *relay.Answer, origin Origin) *call.Fault {
	g.work.ctx = ctx
	contentType := answer.Headers["content-type"]
	kept := g.screenHeaders(answer)
	switch {
	case kept.action >= Withhold:
	case answer.Source != nil:
		answer.Source = newStream(g, answer.Source, origin.Past)
	case g.inspects():
		var err error
		if kept, err = g.screenBody(answer, contentType, origin.Past); err != nil {
			return call.LedgerFault(err)
		}
	}
	if kept.action < Withhold {
		return nil
	}
	if answer.Source != nil {
		answer.Source.Close()
	}
	if kept == noMemory {
		fault := call.Faultf(http.StatusBadGateway, "upstream_too_large", "the gateway has no memory left for this app to guard the upstream's answer")
		fault.Cause = memory.ErrFull
		return fault
	}
	g.tally.count(kept.rule)
	fault := call.Faultf(http.StatusForbidden, "content_refused", "%s", kept.explain())
	fault.Cause = kept.refusal()
	return fault
}

// screenHeaders returns the strongest verdict on any.
func (g *Guard) screenHeaders(answer *relay.Answer) (strongest verdict) {
	answer.Headers = maps.Clone(answer.Headers)
	for name, value := range answer.Headers {
		answer.Headers[name] = string(g.screenField(name, []byte(value), &strongest))
	}
	return strongest
}

// screenField is for a header, or an event's type or ID. It raises the verdict on what that belongs to.
func (g *Guard) screenField(name string, value []byte, onWhole *verdict) []byte {
	if len(value) < shortest || !g.detector.active() {
		return value
	}
	var found findings
	g.work.grant(value)
	g.detector.scan(passage{text: value, names: [][]byte{[]byte(name)}, work: &g.work}, func(c candidate, v verdict) {
		found.hide(&c, 0, v)
	})
	found.raise(g.work.refusal)
	if onWhole.raise(found.verdict); found.action >= Withhold {
		return nil
	}
	return g.tally.apply(value, found.edits)
}

// screenBody leaves a body that it refuses as it is.
func (g *Guard) screenBody(answer *relay.Answer, contentType string, past Past) (verdict, error) {
	body, encode := decodeText(answer.Body, contentType)
	found := &findings{room: roomOf(g.work.ctx)}
	defer found.free()
	g.work.grant(body)
	if answer.Status == http.StatusPartialContent || !isText(body) { // a range could cut a number in two
		g.refuse(span{0, len(body)}, found)
	} else if g.dialect != A2A {
		g.inspect(body, found)
	} else if err := g.inspectTasks(body, past, found); err != nil {
		return verdict{}, err
	}
	if found.raise(g.work.refusal); found.action >= Withhold || len(found.edits) == 0 {
		return found.verdict, nil
	}
	if answer.Body = g.tally.apply(body, found.edits); encode != nil {
		var err error
		if answer.Body, err = encode(answer.Body); err != nil {
			return verdict{Block, binaryRule}, nil
		}
	}
	return found.verdict, nil
}

// encodedFormats are the starts of documents that may be valid UTF-8, but do not spell out their text.
var encodedFormats = [][]byte{[]byte("%PDF-"), []byte("%!PS"), []byte(`{\rtf`)}

// isText takes NUL for the mark of UTF-16.
func isText(body []byte) bool {
	return utf8.Valid(body) && bytes.IndexByte(body, 0) < 0 && !slices.ContainsFunc(encodedFormats, func(start []byte) bool { return bytes.HasPrefix(body, start) })
}

// decodeText returns a body in UTF-8, and the way back, if it is in another charset that it declares, such as GBK.
func decodeText(body []byte, contentType string) (_ []byte, encode func([]byte) ([]byte, error)) {
	if isText(body) {
		return body, nil
	}
	_, parameters, _ := mime.ParseMediaType(contentType)
	charset, err := htmlindex.Get(parameters["charset"])
	if err != nil {
		return body, nil
	}
	text, err := charset.NewDecoder().Bytes(body)
	if err != nil || bytes.ContainsRune(text, utf8.RuneError) {
		return body, nil
	}
	return text, charset.NewEncoder().Bytes
}

func (v verdict) refusal() error { return call.RefusedBy(v.rule) }

// explain tells the caller why, and names no rule of the bank's.
func (v verdict) explain() string {
	switch {
	case v == tooDeep, v == tooManyEdits, v == tooMuchWork:
		return "the upstream's answer cannot be inspected within " + v.rule
	case v.rule == binaryRule:
		return "the upstream answered with binary or broken content, which cannot be inspected, and which the route's guard.binary does not pass"
	}
	return "the upstream answered with content that this caller may not have"
}
