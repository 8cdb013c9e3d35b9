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
	e, redact := entry{Request: x.request}, !x.keeper.options.KeepPayloads
	if link := &run[0]; link.Frame == "" {
		e.Whole = &whole{Status: link.Head.Status, Head: string(link.Record), Seal: string(link.Seal), Body: link.Payload}
		if redact {
			e.Whole.Body, e.Whole.BodyDigest = nil, link.PayloadDigest.String()
		}
	} else {
		var frames []byte
		for i := range run {
			frames = run[i].AppendFrame(frames, redact)
		}
		e.Frames = string(frames)
	}
	if redact {
		e.Locked = lockPayloads(x.form, run)
	}

	x.mu.Lock()
	defer x.mu.Unlock()
	if x.ended {
		return errors.New("the exchange has ended")
	}
	return x.keeper.write(e)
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
