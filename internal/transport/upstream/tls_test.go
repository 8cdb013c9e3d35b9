package upstream_test

import (
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/dev/devca"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/internal/transport/upstream"
)

func TestMutualTLS(t *testing.T) {
	bank, stranger := devca.New("bank"), devca.New("bank")
	var seen atomic.Int64
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		seen.Add(1)
		_, _ = io.WriteString(w, r.TLS.PeerCertificates[0].Subject.CommonName+" at "+r.RemoteAddr)
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.TLS = &tls.Config{Certificates: bank.Server("core.internal").TLS(), ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: bank.Pool()}
	server.StartTLS()
	defer server.Close()
	connect := func(config *tls.Config) func() (string, error) {
		client := upstream.NewClient(&call.Route{Upstream: testkit.Must(url.Parse(server.URL)), TLS: config, Concurrency: 1}, nil)
		t.Cleanup(client.Close)
		return func() (string, error) {
			response, err := client.Do(t.Context(), &upstream.Request{Method: "POST", Target: "/", Body: []byte("{}")}, time.Now().Add(time.Minute))
			if err != nil {
				return "", err
			}
			defer response.Close()
			body, err := response.ReadAll(1 << 10)
			return string(body), err
		}
	}

	ours := bank.Client("gateway").TLS()
	for what, config := range map[string]*tls.Config{
		"the system's roots": nil,
		"another CA":         {RootCAs: stranger.Pool(), ServerName: "core.internal", Certificates: ours},
		"another name":       {RootCAs: bank.Pool(), Certificates: ours},
	} {
		if _, err := connect(config)(); !errors.Is(err, upstream.ErrNotSent) {
			t.Errorf("%s: got %v", what, err)
		}
	}
	for _, theirs := range [][]tls.Certificate{nil, stranger.Client("gateway").TLS()} {
		if _, err := connect(&tls.Config{RootCAs: bank.Pool(), ServerName: "core.internal", Certificates: theirs})(); err == nil {
			t.Error("the server took a wrong certificate")
		}
	}
	if seen.Load() != 0 {
		t.Errorf("the server saw %d requests", seen.Load())
	}

	call := connect(&tls.Config{RootCAs: bank.Pool(), ServerName: "core.internal", Certificates: ours})
	first, second := testkit.Must(call()), testkit.Must(call())
	if !strings.HasPrefix(first, "gateway at ") || second != first {
		t.Errorf("got %q and %q; want one connection, with our certificate", first, second)
	}
}
