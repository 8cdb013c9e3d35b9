package main

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/emmansun/gmsm/sm3"

	"github.com/qifeng-gateway/qifeng/internal/dev/devsetup"
	"github.com/qifeng-gateway/qifeng/internal/protocol/upstreamctx"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/proxy/behind"
)

func TestEachUpstreamHostHasAKeyThatOpensNoOther(t *testing.T) {
	first, second := http.NewServeMux(), http.NewServeMux()
	s, other := initialise(t, first), httptest.NewServer(second)
	t.Cleanup(other.Close)
	s.edit("gateway.yaml", "\nroutes:", "\nroutes:\n  - {path: /other/, kind: http, methods: [GET], upstream: "+other.URL+"}")
	s.edit("adapter.yaml", "\nroutes:", "\nroutes:\n  - {path: /other/, kind: http}")
	derive := func(code int, says, upstream, file string) {
		t.Helper()
		launch(t, "key", "derive", s.path(devsetup.MasterKeyFile), upstream, "-o", s.path(file)).expectExit(t, code, says)
	}
	derive(0, "", other.URL+"/other/", "other.key")
	derive(1, "exists", other.URL, "other.key")
	derive(2, "the upstream", "ftp://x", "no.key")
	if derive(0, "", strings.TrimPrefix(s.upstream, "http://"), "again.key"); s.read("again.key") != s.read(devsetup.ContextKeyFile) {
		t.Error("init wrote another key than the command derives")
	}
	protect := func(mux *http.ServeMux, url, file string) behind.Key {
		key := testkit.Must(behind.ReadKey(s.path(file)))
		guard := testkit.Must(behind.Require(behind.Options{Keys: []behind.Key{key}, Audience: strings.TrimPrefix(url, "http://")}))
		mux.Handle("/", guard(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})))
		return key
	}
	firstKey, secondKey := protect(first, s.upstream, devsetup.ContextKeyFile), protect(second, other.URL, "other.key")
	status := func(url, context string) int {
		request := testkit.Must(http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil))
		request.Header.Set(upstreamctx.Header, context)
		response := testkit.Must(http.DefaultClient.Do(request))
		_ = response.Body.Close()
		return response.StatusCode
	}
	s.serve()
	s.serveAdapter()
	for _, path := range []string{"/http/x", "/other/x"} {
		if got := status("http://"+s.adapter+path, ""); got != http.StatusOK {
			t.Errorf("%s: got %d", path, got)
		}
	}
	for key, want := range map[behind.Key]int{firstKey: http.StatusForbidden, secondKey: http.StatusOK} {
		made := upstreamctx.NewSigner(upstreamctx.Key(key)).Sign(upstreamctx.Request{Audience: other.Listener.Addr().String(), Method: http.MethodGet, Target: "/", BodyDigest: sm3.Sum(nil)})
		if got := status(other.URL+"/", made); got != want {
			t.Errorf("got %d, want %d", got, want)
		}
	}
}
