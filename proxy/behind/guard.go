package behind

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/emmansun/gmsm/sm3"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/protocol/upstreamctx"
)

// clockSkew is how far the gateway's clock may be ahead of ours, and ours from that of a shared FirstUse.
const clockSkew = 5 * time.Second

var errNoRecord = errors.New("whether the context was used before cannot be told now")

type guard struct {
	signers  []*upstreamctx.Signer
	audience string
	maxBody  int64
	firstUse func(ctx context.Context, id string, until time.Time) (bool, error)
	now      func() time.Time
	started  int64 // uses before this are not known
}

func (g *guard) wrap(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c, body, err := g.check(w, r)
		if err != nil {
			refuse(w, err)
			return
		}
		r = r.Clone(context.WithValue(r.Context(), contextKey{}, (*Context)(c)))
		r.Body = io.NopCloser(bytes.NewReader(body))
		r.Header.Del(upstreamctx.Header) // or a handler that forwards headers would pass it on
		next.ServeHTTP(w, r)
	})
}

// check reads no body for a stranger, and uses a context up only if all else is right.
func (g *guard) check(w http.ResponseWriter, r *http.Request) (*upstreamctx.Context, []byte, error) {
	c, err := upstreamctx.Open(r.Method, r.RequestURI, r.Header, g.signers)
	if err != nil {
		return nil, nil, err
	}
	if c.Audience != g.audience {
		return nil, nil, fmt.Errorf("the context is for %s, and this is %s", c.Audience, g.audience)
	}
	if err := g.checkTime(c); err != nil {
		return nil, nil, err
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, g.maxBody))
	if err != nil {
		return nil, nil, fmt.Errorf("reading the body: %w", err)
	}
	if envelope.Digest(sm3.Sum(body)).String() != c.BodyDigest {
		return nil, nil, errors.New("the context is for another body")
	}
	if first, err := g.firstUse(r.Context(), c.ID, time.UnixMilli(c.Expires).Add(clockSkew)); err != nil {
		return nil, nil, errNoRecord
	} else if !first {
		return nil, nil, errors.New("the context was used before")
	}
	// A slow body may have outlasted the record of an earlier use.
	return c, body, g.checkTime(c)
}

func (g *guard) checkTime(c *upstreamctx.Context) error {
	switch now := g.now(); {
	case now.UnixMilli() >= c.Expires:
		return errors.New("the context has expired, or this server's clock is ahead of the gateway's")
	case c.Issued > now.Add(clockSkew).UnixMilli():
		return errors.New("the context is from the future: this server's clock is behind the gateway's")
	case c.Expires-c.Issued > upstreamctx.Lifetime.Milliseconds():
		return fmt.Errorf("the context lasts over %s", upstreamctx.Lifetime)
	case c.Issued < g.started:
		return errors.New("the context is from before this server started, and may have been used")
	}
	return nil
}

func refuse(w http.ResponseWriter, err error) {
	status := http.StatusForbidden
	if _, large := errors.AsType[*http.MaxBytesError](err); large {
		status = http.StatusRequestEntityTooLarge
	} else if errors.Is(err, errNoRecord) {
		status = http.StatusServiceUnavailable
		w.Header().Set("Retry-After", "1")
	}
	http.Error(w, err.Error(), status)
}
