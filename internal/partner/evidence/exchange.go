package evidence

import (
	"errors"
	"sync"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/partner/rendition"
)

// An Exchange is the evidence of one signed request. It is safe for concurrent use.
type Exchange struct {
	keeper  *Keeper
	request string
	form    rendition.Form

	mu    sync.Mutex
	ended bool
}

// An Origin is what lies behind a signed request.
type Origin struct {
	Form rendition.Form
	// Body is the signed one, and Asked is the agent's request if that has another shape.
	Body  []byte
	Asked *rendition.Request
	// Follows is the exchange that this one repeats, resumes or takes a round further, or nil.
	Follows *Exchange
}

// Begin keeps a request that is about to be sent.
func (k *Keeper) Begin(request *envelope.SignedRequest, origin Origin) (*Exchange, error) {
	s := &sent{Base: string(request.Base), Signature: request.Signature[:], Form: origin.Form}
	var omitted []string
	if !k.options.KeepQueries {
		omitted = s.omitQueries()
	}
	if origin.Follows != nil {
		s.Follows = origin.Follows.request
	}
	s.Locked = lockQuestion(request.Digest(), origin, omitted)
	x := &Exchange{keeper: k, request: request.Digest().String(), form: origin.Form}
	if err := k.write(entry{Request: x.request, Sent: s}); err != nil {
		return nil, err
	}
	return x, nil
}

// Keep writes what one seal covers. What failed its check proves nothing, and
// is not kept; so evidence that fails a check has been changed since.
func (x *Exchange) Keep(run []envelope.Link) error {
	if !run[0].Verified {
		return nil
	}
	d := drafts.Get().(*draft)
	if err := x.encode(d, run); err != nil {
		return err
	}

	x.mu.Lock()
	defer x.mu.Unlock()
	if x.ended {
		return errors.New("the exchange has ended")
	}
	d.line = upToTail(d.line)
	if err := x.keeper.writeLine(d.line, true); err != nil {
		return err // and a write that is late still has the line
	}
	d.giveBack()
	return nil
}

func (x *Exchange) encode(d *draft, run []envelope.Link) (err error) {
	link, redact := &run[0], !x.keeper.options.KeepPayloads
	if redact {
		d.lockPayloads(x.form, run)
	}
	if link.Frame != "" {
		return d.encodeFrames(x.request, run, redact)
	}
	w := &whole{Status: link.Head.Status, Head: string(link.Record), Seal: string(link.Seal), Body: link.Payload}
	if redact {
		w.Body, w.BodyDigest = nil, link.PayloadDigest.String()
	}
	d.line, err = encode(entry{Request: x.request, Whole: w, Locked: d.locked})
	return err
}

// End notes how the exchange ended. Only the first call counts.
func (x *Exchange) End(outcome string) error {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.ended {
		return nil
	}
	x.ended = true
	return x.keeper.write(entry{Request: x.request, End: outcome})
}
