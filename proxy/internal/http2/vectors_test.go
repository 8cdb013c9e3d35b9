package http2_test

import (
	"cmp"
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/emmansun/gmsm/sm2"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/auth/admission"
	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/ledger"
	"github.com/qifeng-gateway/qifeng/proxy/internal/http2"
	"github.com/qifeng-gateway/qifeng/proxy/internal/inbound"
)

type vector struct {
	Name, Kind string
	Input      struct {
		Authority, Method, Target string
		Apps                      map[string][]struct {
			Key       string `json:"public_key"`
			NotBefore int64  `json:"not_before"`
			NotAfter  int64  `json:"not_after"`
		}
		Now     int64
		MaxBody int `json:"max_body"`
		Headers [][2]string
		Body    []any

		BodyTakes  int64             `json:"body_takes"`
		StoreDown  bool              `json:"store_down"`
		UsedNonces map[string]string `json:"used_nonces"`
	}
	Expect struct {
		Digest string `json:"request_digest"`
		Error  string
	}
}

func (v *vector) UseNonce(_ context.Context, app string, nonce [16]byte, _ int64) error {
	if v.Input.StoreDown {
		return errors.New("the store is down")
	} else if v.Input.UsedNonces[app] == hex.EncodeToString(nonce[:]) {
		return ledger.ErrReplayed
	}
	return nil
}

// bound is no time for a key that has none.
func bound(milliseconds int64) (t time.Time) {
	if milliseconds != 0 {
		t = time.UnixMilli(milliseconds)
	}
	return t
}

// verdict is the digest of a request that is admitted, or else the refusal.
func (v *vector) verdict(r *inbound.Request) (string, error) {
	now := v.Input.Now
	verifier := admission.Verifier{
		Authorities: []string{v.Input.Authority}, Apps: identity.Registry{}, Nonces: v, Window: 5 * time.Minute, MaxBody: v.Input.MaxBody,
		Clock: func() time.Time { return time.UnixMilli(now) },
	}
	for id, keys := range v.Input.Apps {
		verifier.Apps[id] = &identity.App{ID: id}
		for _, k := range keys {
			key := testkit.Must(envelope.NewPublicKey(testkit.Must(sm2.NewPublicKey(testkit.Must(hex.DecodeString(k.Key))))))
			validity := envelope.Validity{NotBefore: bound(k.NotBefore), NotAfter: bound(k.NotAfter)}
			verifier.Apps[id].SigningKeys = append(verifier.Apps[id].SigningKeys, envelope.TrustedKey{Key: key, Validity: validity})
		}
	}
	claim, err := verifier.Header(envelope.Request{Method: r.Method, Target: r.Target, Header: r.Header})
	if err = cmp.Or(r.Err, err); err != nil {
		return "", err
	}
	signed, err := verifier.Signature(claim, r.Length)
	if err != nil {
		return "", err
	}
	now += v.Input.BodyTakes
	admitted, err := verifier.Body(context.Background(), signed, r.Body)
	if err != nil {
		return "", err
	}
	return admitted.Digest.String(), nil
}

// request is the vector's, as a client puts it in HTTP/2.
func (v *vector) request() (fields []string, body string) {
	fields = []string{":method", v.Input.Method, ":scheme", "https", ":path", v.Input.Target}
	hosts := slices.DeleteFunc(slices.Clone(v.Input.Headers), func(h [2]string) bool { return !strings.EqualFold(h[0], "host") })
	if len(hosts) == 1 {
		fields = append(fields, ":authority", hosts[0][1])
	}
	for _, h := range v.Input.Headers {
		// HTTP/2 has no Connection header. Where that is what must be refused, it is sent all the same.
		if name := strings.ToLower(h[0]); (name != "host" || len(hosts) > 1) && (name != "connection" || v.Expect.Error != "") {
			fields = append(fields, name, h[1])
		}
	}
	for _, piece := range v.Input.Body {
		if binary, ok := piece.(map[string]any); ok {
			piece = string(testkit.Must(hex.DecodeString(binary["hex"].(string))))
		}
		body += piece.(string)
	}
	return fields, body
}

func TestEveryRequestVectorGetsItsVerdict(t *testing.T) {
	t.Parallel()
	var all []*vector
	for _, name := range []string{"request.json", "admission.json"} {
		var some []*vector
		if err := json.Unmarshal(testkit.Must(os.ReadFile("../../../vectors/data/"+name)), &some); err != nil {
			t.Fatal(err)
		}
		all = append(all, some...)
	}
	all = slices.DeleteFunc(all, func(v *vector) bool { return v.Kind != "request" })
	if len(all) < 180 {
		t.Fatalf("only %d vectors were found", len(all))
	}
	var current atomic.Pointer[vector]
	c := start(t, http2.Server{Handler: func(r *inbound.Request) inbound.Response {
		digest, err := current.Load().verdict(r)
		refusal, _ := errors.AsType[envelope.Refusal](err)
		return inbound.Response{Status: 200, Body: []byte(digest + string(refusal))}
	}}).dial()
	for _, v := range all {
		current.Store(v)
		if got, want := c.answer(c.send(v.request())).body, v.Expect.Digest+v.Expect.Error; got != want {
			t.Errorf("%s: got %q, want %q", v.Name, got, want)
		}
	}
}
