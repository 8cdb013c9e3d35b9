package behind_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/emmansun/gmsm/sm3"

	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
	"github.com/qifeng-gateway/qifeng/internal/protocol/upstreamctx"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/proxy/behind"
)

const audience, target, body = "core.bank.example:9000", "/pay/%E5%8D%8E?to=a%20b", `{"amount":"100.00"}`

var key, otherKey = behind.Key{1}, behind.Key{2}

// A server echoes the subject and the body of what gets in.
type server struct {
	http.Handler
	served atomic.Int64
}

func start(o behind.Options) *server {
	o.Audience, o.Keys = audience, append(o.Keys, key)
	s := new(server)
	s.Handler = testkit.Must(behind.Require(o))(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.served.Add(1)
		_, _ = fmt.Fprintf(w, "%s %s%s", behind.From(r.Context()).Subject, testkit.Must(io.ReadAll(r.Body)), r.Header.Get(upstreamctx.Header))
	}))
	return s
}

const subject = "张伟\r\nBank-App-Id: \"other\""

func sign(key behind.Key, audience string) string {
	return upstreamctx.NewSigner(upstreamctx.Key(key)).Sign(upstreamctx.Request{
		Audience: audience, Method: "POST", Target: target, Header: map[string]string{"idempotency-key": "k1", "x-empty": ""},
		BodyDigest: sm3.Sum([]byte(body)), Caller: &identity.Caller{Principal: identity.Principal{Subject: subject}},
	})
}

func request(context string) *http.Request {
	r := httptest.NewRequest("POST", target, strings.NewReader(body))
	r.Header = http.Header{upstreamctx.Header: {context}, "Idempotency-Key": {"k1"}, "X-Empty": {""}}
	return r
}

func (s *server) expect(t *testing.T, r *http.Request, status int, text string) {
	t.Helper()
	w, before := httptest.NewRecorder(), s.served.Load()
	s.ServeHTTP(w, r)
	if w.Code != status || !strings.Contains(w.Body.String(), text) || (s.served.Load() > before) != (status == 200) {
		t.Fatalf("got %d %q after %d calls of the handler, want %d %q", w.Code, w.Body, s.served.Load()-before, status, text)
	}
	if status == 200 && w.Body.String() != subject+" "+body {
		t.Fatalf("the handler saw %q", w.Body)
	}
}

func TestOnlyTheRequestThatWasVouchedForGetsIn(t *testing.T) {
	s := start(behind.Options{MaxBody: int64(len(body))})
	setBody := func(text string) func(*http.Request) {
		return func(r *http.Request) { r.Body = io.NopCloser(strings.NewReader(text)) }
	}
	const mismatch = "another key, or for another method, target or headers"
	for name, c := range map[string]struct {
		change func(*http.Request)
		status int
		text   string
	}{
		"no context":      {func(r *http.Request) { r.Header.Del(upstreamctx.Header) }, 403, "did not come through the gateway"},
		"two contexts":    {func(r *http.Request) { r.Header.Add(upstreamctx.Header, sign(key, audience)) }, 403, "repeated"},
		"another version": {func(r *http.Request) { r.Header.Set(upstreamctx.Header, "v2"+sign(key, audience)[2:]) }, 403, "another version"},
		"another key":     {func(r *http.Request) { r.Header.Set(upstreamctx.Header, sign(otherKey, audience)) }, 403, mismatch},
		"another server":  {func(r *http.Request) { r.Header.Set(upstreamctx.Header, sign(key, "core.bank.example:9001")) }, 403, "is for core.bank.example:9001"},
		"another method":  {func(r *http.Request) { r.Method = "PUT" }, 403, mismatch},
		"another query":   {func(r *http.Request) { r.RequestURI += "c" }, 403, mismatch},
		"changed header":  {func(r *http.Request) { r.Header.Set("Idempotency-Key", "k2") }, 403, mismatch},
		"repeated header": {func(r *http.Request) { r.Header.Add("Idempotency-Key", "k2") }, 403, mismatch},
		"removed header":  {func(r *http.Request) { r.Header.Del("X-Empty") }, 403, mismatch},
		"another body":    {setBody(`{"amount":"900.00"}`), 403, "another body"},
		"a longer body":   {setBody(body + " "), 413, "too large"},
		"a cut body":      {func(r *http.Request) { r.Body = io.NopCloser(iotest.ErrReader(io.ErrUnexpectedEOF)) }, 403, "reading the body"},
	} {
		t.Run(name, func(t *testing.T) {
			context := sign(key, audience)
			r := request(context)
			c.change(r)
			s.expect(t, r, c.status, c.text)
			s.expect(t, request(context), 200, "") // the refusal did not use it up
			s.expect(t, request(context), 403, "used before")
		})
	}
}

func TestNoChangeToTheHeaderPasses(t *testing.T) {
	s, random := start(behind.Options{}), rand.New(rand.NewPCG(5, 5))
	context := sign(key, audience)
	for i := range len(context) {
		changed := []byte(context)
		changed[i] ^= 1 << random.IntN(7)
		s.expect(t, request(string(changed)), 403, "")
		s.expect(t, request(context[:i]), 403, "")
	}
	s.expect(t, request(context), 200, "")
}

func TestOneOfManyAtOnceGetsIn(t *testing.T) {
	s := start(behind.Options{})
	context := sign(key, audience)
	var callers sync.WaitGroup
	for range 50 {
		callers.Go(func() { s.ServeHTTP(httptest.NewRecorder(), request(context)) })
	}
	if callers.Wait(); s.served.Load() != 1 {
		t.Errorf("%d got in", s.served.Load())
	}
}

type slowReader struct{ io.Reader }

func (r slowReader) Read(p []byte) (int, error) {
	time.Sleep(time.Minute)
	return r.Reader.Read(p)
}

func TestAContextIsShortLived(t *testing.T) {
	var early string
	synctest.Test(t, func(t *testing.T) {
		s := start(behind.Options{})
		used, unused, late := sign(key, audience), sign(key, audience), sign(key, audience)
		s.expect(t, request(used), 200, "")
		time.Sleep(upstreamctx.Lifetime - time.Millisecond)
		start(behind.Options{}).expect(t, request(used), 403, "before this server started")
		s.expect(t, request(used), 403, "used before")
		s.expect(t, request(unused), 200, "")
		time.Sleep(time.Millisecond)
		s.expect(t, request(late), 403, "expired")

		early = sign(key, audience)
		s.expect(t, request(early), 200, "")
		outlasting := request(early)
		outlasting.Body = io.NopCloser(slowReader{outlasting.Body})
		s.expect(t, outlasting, 403, "")
	})
	synctest.Test(t, func(t *testing.T) { // whose clock starts again
		s := start(behind.Options{})
		time.Sleep(upstreamctx.Lifetime - 6*time.Second)
		s.expect(t, request(early), 403, "from the future")
		time.Sleep(time.Second)
		s.expect(t, request(early), 200, "")
	})
}

func TestKeysCanBeReplaced(t *testing.T) {
	s := start(behind.Options{Keys: []behind.Key{otherKey}})
	s.expect(t, request(sign(key, audience)), 200, "")
	s.expect(t, request(sign(otherKey, strings.ToUpper(audience))), 200, "")
}

func TestServersCanShareTheirRecord(t *testing.T) {
	var record sync.Map
	var failure error
	o := behind.Options{FirstUse: func(_ context.Context, id string, until time.Time) (bool, error) {
		_, used := record.LoadOrStore(id, until)
		return !used, failure
	}}
	context := sign(key, audience)
	start(o).expect(t, request(context), 200, "")
	start(o).expect(t, request(context), 403, "used before")
	failure = errors.New("down")
	start(o).expect(t, request(sign(key, audience)), 503, "cannot be told")
}

func TestBadOptionsAreNamed(t *testing.T) {
	for want, o := range map[string]behind.Options{
		"at least one key": {Audience: audience},
		"all zeros":        {Audience: audience, Keys: []behind.Key{{}}},
		`"" is not a host`: {Keys: []behind.Key{key}},
		"not a host":       {Audience: "http://" + audience, Keys: []behind.Key{key}},
		"negative":         {Audience: audience, Keys: []behind.Key{key}, MaxBody: -1},
		"needs a FirstUse": {Audience: audience, Keys: []behind.Key{key}, Clock: time.Now},
	} {
		if _, err := behind.Require(o); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
