package oauth_test

import (
	"context"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/dev/sampleissuer"
	"github.com/qifeng-gateway/qifeng/ledger"
)

func TestBadProofsAreRefused(t *testing.T) {
	w := newWorld(t, byKeys)
	token := w.mint(nil)
	proof := func(changes claims) string { return w.holder.Proof("POST", target, token, changes) }
	good, other := proof(claims{"jti": "once"}), proof(nil)
	r := w.request(token)
	for _, c := range []struct{ why, proof string }{
		{"no DPoP header", ""},
		{"well-formed", "proof"},
		{"well-formed", good + ", " + other},
		{"over 16 KiB", proof(claims{"padding": strings.Repeat("x", 16<<10)})},
		{"typ dpop+jwt", token},
		{"not the one that the token is bound to", sampleissuer.NewHolder().Proof("POST", target, token, nil)},
		{"signature", good[:strings.LastIndex(good, ".")] + other[strings.LastIndex(other, "."):]},
		{"has no jti", proof(claims{"jti": nil})},
		{"jti must be text", proof(claims{"jti": 1})},
		{"htm is not POST", proof(claims{"jti": "once", "htm": "GET"})},
		{"htm is not POST", proof(claims{"htm": "post"})},
		{"htu is not", proof(claims{"htu": nil})},
		{"iat is not within 1m", proof(claims{"iat": in(-90 * time.Second)})},
		{"iat is not within 1m", proof(claims{"iat": in(90 * time.Second)})},
		{"iat is not within 1m", proof(claims{"iat": nil})},
		{"ath is not", proof(claims{"ath": nil})},
		{"ath is not", w.holder.Proof("POST", target, w.mint(nil), nil)},
	} {
		r.DPoP = c.proof
		w.refuses(r, badProof, c.why)
	}
	r.DPoP = good
	w.accepts(r) // no refusal used up its jti
	r.Authorization = "Bearer " + token
	w.refuses(r, badToken, "must be DPoP")
}

func TestAProofsURLIsComparedInNormalForm(t *testing.T) {
	w := newWorld(t, byKeys)
	token := w.mint(nil)
	r := w.request(token)
	r.URL = "https://bank.example/a~b%2Fc"
	for url, same := range map[string]bool{
		"HTTPS://Bank.Example:443/a%7eb%2fc": true, r.URL + "?page=2#top": true,
		"http://bank.example/a~b%2Fc": false, "https://bank.example:80/a~b%2Fc": false, "https://bank.example:1443/a~b%2Fc": false,
		"https://bank.example/a~b/c": false, "https://bank.example/A~b%2Fc": false, r.URL + "/": false, r.URL + "%": false,
		"https://x@bank.example/a~b%2Fc": false, "https://other.example/a~b%2Fc": false, "/a~b%2Fc": false,
	} {
		if r.DPoP = w.holder.Proof("POST", url, token, nil); same {
			w.accepts(r)
		} else {
			w.refuses(r, badProof, "htu is not")
		}
	}
}

func TestAProofIsGoodOnce(t *testing.T) {
	w := newWorld(t, byKeys)
	token := w.mint(nil)
	r := w.request(token)
	r.DPoP = w.holder.Proof("POST", target, token, claims{"jti": "1"})
	var accepted atomic.Int64
	var callers sync.WaitGroup
	for range 16 {
		callers.Go(func() {
			if _, err := w.verify(r); err == nil {
				accepted.Add(1)
			}
		})
	}
	if callers.Wait(); accepted.Load() != 1 {
		t.Errorf("one proof was accepted %d times", accepted.Load())
	}
	r.App, r.DPoP = "another", w.holder.Proof("POST", target, token, claims{"jti": "1", "iat": in(-time.Second)})
	w.refuses(r, badProof, "jti was used before")

	w.holder = sampleissuer.NewHolder() // whose IDs are its own
	token = w.mint(nil)
	r = w.request(token)
	r.DPoP = w.holder.Proof("POST", target, token, claims{"jti": "1"})
	w.accepts(r)
}

type forgetful struct{}

func (forgetful) UseNonce(context.Context, string, [16]byte, int64) error { return ledger.ErrForgotten }

func TestAProofThatCannotBeRecordedIsNotAccepted(t *testing.T) {
	w := newWorld(t, byKeys)
	w.nonces = forgetful{}
	w.cannotTell(w.request(w.mint(nil)), "may have forgotten")
}

func TestAnyChangeToAProofIsRefused(t *testing.T) {
	w := newWorld(t, byKeys)
	token, random := w.mint(nil), rand.New(rand.NewPCG(1, 2))
	r := w.request(token)
	good := r.DPoP
	for at := range len(good) {
		changed := []byte(good)
		changed[at] ^= 1 << random.IntN(7)
		r.DPoP = string(changed)
		w.refuses(r, badProof, "")
	}
	r.DPoP = good
	w.accepts(r)
}
