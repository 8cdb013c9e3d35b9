package config_test

import (
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/auth/policy"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/dev/devca"
	"github.com/qifeng-gateway/qifeng/internal/live"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

func savedOnWindows(t *testing.T, dir, name, text string) (path string) {
	path = filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(windows(text)), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func askPolicy(t *testing.T, pdp policy.PDP) (allowed bool, err error) {
	decisions, err := pdp.Decide(t.Context(), []policy.Question{
		{Subject: &policy.Entity{Type: "user", ID: "u1"}, Action: "list", Resource: policy.Entity{Type: "route", ID: "/mcp"}},
	})
	return err == nil && decisions[0].Allow, err
}

func TestPolicyLoadsWithoutTheRestOfTheConfig(t *testing.T) {
	dir := t.TempDir()
	savedOnWindows(t, dir, "p.cedar", "permit (principal, action, resource);")
	for more, want := range map[string]time.Duration{"": 5 * time.Second, ", recheck_interval: 1s": time.Second} {
		path := savedOnWindows(t, dir, "g.yaml", "signing: {keys: [{private_key: absent.pem}]}\npolicy: {cedar: p.cedar"+more+"}")
		policy := testkit.Must(config.LoadPolicy(path)).Policy
		if allowed, err := askPolicy(t, testkit.Must(live.LoadPolicy(path))); !allowed || policy.Recheck != want {
			t.Errorf("got %+v and %v", policy, err)
		}
	}
}

func TestPolicyErrorsNameFileLineAndKey(t *testing.T) {
	dir := t.TempDir()
	savedOnWindows(t, dir, "bad.cedar", "permit (principal, action, resource is Acount);")
	server := func(more string) string { return "authzen: {url: 'https://127.0.0.1:1', " + more + "}" }
	for section, want := range map[string]string{
		"":                                            "policy: needs either cedar",
		"cedar: a, " + server(""):                     "policy: needs either cedar",
		"cedar: absent.cedar":                         "policy.cedar: open ",
		"cedar: bad.cedar":                            "bad.cedar:2: ",
		"ceder: a":                                    `unknown key "ceder"`,
		"authzen: {url: 'http://127.0.0.1:1'}":        "policy.authzen.url: must be https",
		"authzen: {url: pdp}":                         "policy.authzen.url: an http:// or https:// URL",
		server("timeout: 2"):                          "is not a duration",
		server("batch_size: 0"):                       "batch_size: must be from 1 to 1000",
		server("evaluation_path: v1"):                 "evaluation_path: must be a path",
		server("token_env: QIFENG_NOT_SET"):           "token_env: the token's environment variable is empty",
		server("tls: {certificate: a.pem}"):           "tls: needs both",
		server("discover: true, evaluation_path: /a"): "discover: finds the endpoints",
	} {
		path := savedOnWindows(t, dir, "g.yaml", "policy: {"+section+"}")
		if _, err := live.LoadPolicy(path); err == nil || !strings.HasPrefix(err.Error(), path+":2: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", section, err)
		}
	}
}

func TestAuthZENOverMutualTLS(t *testing.T) {
	dir, ca, stranger := t.TempDir(), devca.New("bank"), devca.New("stranger")
	for stem, identity := range map[string]*devca.Identity{
		"ca": &ca.Identity, "other-ca": &stranger.Identity, "gateway": ca.Client("gateway"), "other": stranger.Client("gateway"),
	} {
		if err := identity.Write(filepath.Join(dir, stem)); err != nil {
			t.Fatal(err)
		}
	}
	savedOnWindows(t, dir, "token", "the-token")
	var reached atomic.Bool
	serve := func(clients tls.ClientAuthType) string {
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			reached.Store(true)
			_, _ = fmt.Fprintf(w, `{"decision":%t}`, r.Header.Get("Authorization") == "Bearer the-token" && r.URL.Path == "/access/v1/evaluation")
		}))
		server.TLS = &tls.Config{Certificates: ca.Server("127.0.0.1").TLS(), ClientCAs: ca.Pool(), ClientAuth: clients}
		server.Config.ErrorLog = log.New(io.Discard, "", 0)
		server.StartTLS()
		t.Cleanup(server.Close)
		return server.URL
	}
	oneWay, mutual := serve(tls.NoClientCert), serve(tls.RequireAndVerifyClientCert)
	for _, c := range []struct {
		url, tls string
		want     bool
	}{
		{oneWay, "ca: ca.pem", true},
		{oneWay, "", false},
		{oneWay, "ca: other-ca.pem", false},
		{oneWay, "ca: ca.pem, server_name: another.invalid", false},
		{mutual, "ca: ca.pem, certificate: gateway.pem, private_key: gateway.key.pem", true},
		{mutual, "ca: ca.pem, certificate: other.pem, private_key: other.key.pem", false},
		{mutual, "ca: ca.pem", false},
	} {
		text := fmt.Sprintf("policy: {authzen: {url: '%s/', timeout: 1m, token_file: token, tls: {%s}}}", c.url, c.tls)
		allowed, err := askPolicy(t, testkit.Must(live.LoadPolicy(savedOnWindows(t, dir, "g.yaml", text))))
		if allowed != c.want || (err == nil) != c.want || reached.Swap(false) != c.want {
			t.Errorf("%+v: got %t and %v", c, allowed, err)
		}
	}
}
