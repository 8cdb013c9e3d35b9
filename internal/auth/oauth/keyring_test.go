package oauth_test

import (
	"crypto/elliptic"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/qifeng-gateway/qifeng/internal/auth/oauth"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

func refreshEvery(d time.Duration) option {
	return func(o *oauth.Options, _ string) { o.KeysRefresh = d }
}

func TestTheFirstTokenUnderANewKeyIsGood(t *testing.T) {
	w := newWorld(t, byKeys)
	w.accepts(w.request(w.mint(nil)))
	old := w.mint(nil)
	w.sample.Rotate()
	w.accepts(w.request(w.mint(nil)))
	w.accepts(w.request(old))
	if w.asked.Load() != 2 {
		t.Errorf("the keys were read %d times", w.asked.Load())
	}
}

func TestAWithdrawnKeyTakesItsTokensWithIt(t *testing.T) {
	w := newWorld(t, byKeys, refreshEvery(time.Second))
	text := w.mint(nil)
	token := w.accepts(w.request(text))
	w.sample.Rotate()
	w.sample.Rotate()
	var err error
	testkit.Eventually(t, "the token is withdrawn", func() bool { err = w.issuer.Recheck(t.Context(), token); return err != nil })
	w.isRefusal(err, badToken, "not signed with a key of its issuer")
	w.refuses(w.request(text), badToken, "not signed with a key of its issuer")
}

func TestUnknownKeysDoNotFloodTheIssuer(t *testing.T) {
	w := newWorld(t, byKeys)
	key, start := curveKey(elliptic.P256()), time.Now()
	var callers sync.WaitGroup
	for i := range 50 {
		token := sign(jose.ES256, key, header{"typ": "at+jwt", "kid": strconv.Itoa(i)}, "{}")
		callers.Go(func() { w.refuses(w.request(token), badToken, "not signed with a key of its issuer") })
		time.Sleep(5 * time.Millisecond)
	}
	if callers.Wait(); w.asked.Load() > 1+int64(time.Since(start).Seconds()) {
		t.Errorf("the keys were read %d times in %s", w.asked.Load(), time.Since(start))
	}
}

func TestKeysOutlastAShortOutageOnly(t *testing.T) {
	const refresh = 1500 * time.Millisecond
	w := newWorld(t, byKeys, refreshEvery(refresh))
	text := w.mint(nil)
	token := w.accepts(w.request(text))
	read := time.Now()
	w.answer(503, "")
	time.Sleep(refresh)
	w.accepts(w.request(text))
	time.Sleep(time.Until(read.Add(3 * refresh)))
	w.cannotTell(w.request(text), "status 503")
	w.isFailure(w.issuer.Recheck(t.Context(), token), "status 503")
	w.instead.Store(nil)
	w.accepts(w.request(text))
}

func TestAnUnknownKeyIsNoRefusalWhileTheIssuerIsDown(t *testing.T) {
	w := newWorld(t, byKeys)
	w.accepts(w.request(w.mint(nil)))
	w.sample.Rotate()
	w.answer(500, "")
	w.cannotTell(w.request(w.mint(nil)), "status 500")
	w.answer(200, `{"keys":[]}`)
	w.cannotTell(w.request(w.mint(nil)), "no signing key")
}

func TestKeysInAFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "jwks.json")
	w := newWorld(t, func(o *oauth.Options, _ string) { o.KeysFile = path })
	save := func(text string) {
		if err := os.WriteFile(path, []byte("\ufeff\r\n"+text+"\r\n"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for _, id := range []string{"first", "rotated"} {
		key := curveKey(elliptic.P256())
		save(keySet(jose.JSONWebKey{Key: key.Public(), KeyID: id}))
		w.accepts(w.request(sign(jose.ES256, key, header{"typ": "at+jwt", "kid": id}, asJSON(w.claims(nil)))))
	}
	key := curveKey(elliptic.P256())
	for _, c := range []struct{ why, text string }{
		{"a JWKS is expected", "-----BEGIN PUBLIC KEY-----"},
		{"not JSON at byte", `{"keys": [],}`},
		{"a JWKS is expected", asJSON(jose.JSONWebKey{Key: key.Public()})},
		{"private or secret key", keySet(jose.JSONWebKey{Key: key})},
		{"private or secret key", keySet(jose.JSONWebKey{Key: []byte("shared")})},
		{"no signing key", keySet(jose.JSONWebKey{Key: key.Public(), Use: "enc"})},
	} {
		save(c.text)
		if err := oauth.CheckKeysFile(path); err == nil || !strings.Contains(err.Error(), c.why) {
			t.Errorf("got %v, want %s", err, c.why)
		}
	}
}

func TestKeysOutlastAReloadOnlyWhileTheIssuerIsDown(t *testing.T) {
	var url string
	w := newWorld(t, byKeys, func(_ *oauth.Options, served string) { url = served })
	reload := func() {
		earlier := w.issuer
		w.trust(url, byKeys)
		w.issuer.Succeed(earlier)
	}
	text := w.mint(nil)
	w.accepts(w.request(text))
	w.answer(503, "")
	reload()
	reload()
	w.accepts(w.request(text))

	w.instead.Store(nil)
	w.sample.Rotate()
	w.sample.Rotate()
	reload()
	w.refuses(w.request(text), badToken, "not signed with a key of its issuer")
}
