package adapter

import (
	"context"
	"net/http"
	"sync/atomic"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/partner/evidence"
	"github.com/qifeng-gateway/qifeng/internal/partner/rendition"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
)

// HeaderRequestDigest names, in an answer, the signed request that it is for. Evidence is found by it.
const HeaderRequestDigest = "Qifeng-Request-Digest"

// An origin is a translated request, as the signed ones that are made for it know it.
type origin struct {
	version, callID string
	asked           *rendition.Request // nil if the signed request has its shape

	digest atomic.Pointer[envelope.Digest]   // of the latest
	kept   atomic.Pointer[evidence.Exchange] // likewise
}

type originKey struct{}

// translateFrom gives an origin to the requests that are made under this exchange's context.
func (x *exchange) translateFrom(o *origin) {
	x.translated, x.ctx = o, context.WithValue(x.ctx, originKey{}, o)
}

// originOf returns a blank one for a request that was not translated.
func originOf(ctx context.Context) *origin {
	if o, translated := ctx.Value(originKey{}).(*origin); translated {
		return o
	}
	return new(origin)
}

func (x *exchange) askedIf(reshaped bool, r call.Request) *rendition.Request {
	if !reshaped {
		return nil
	}
	return &rendition.Request{Route: x.route.Path, Path: r.Path, Body: r.Body}
}

// withDigest leaves alone an answer for which nothing was signed.
func (x *exchange) withDigest(response *http.Response) *http.Response {
	if x.verifier != nil {
		response.Header.Set(HeaderRequestDigest, x.verifier.RequestDigest.String())
	} else if x.translated != nil && response.Header.Get(HeaderRequestDigest) == "" {
		if latest := x.translated.digest.Load(); latest != nil {
			response.Header.Set(HeaderRequestDigest, latest.String())
		}
	}
	return response
}
