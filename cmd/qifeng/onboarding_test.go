package main

import (
	"encoding/base64"
	"errors"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/dev/devca"
	"github.com/qifeng-gateway/qifeng/internal/dev/samplebank"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

func (s *setup) run(code int, says string, args ...string) string {
	s.t.Helper()
	return launch(s.t, args...).expectExit(s.t, code, says).stdout.String()
}

func (s *setup) call(code int, says string, args ...string) string {
	s.t.Helper()
	return s.run(code, says, append([]string{"call", "-c", s.path("adapter.yaml")}, args...)...)
}

func (s *setup) read(name string) string { return string(testkit.Must(os.ReadFile(s.path(name)))) }

func TestPartnerGoesFromKeysToAVerifiedStream(t *testing.T) {
	s := initialise(t, samplebank.Handler(""), "--encrypt")
	password := s.write("password", "\ufeffopen sesame\r\n")
	s.run(0, "", "key", "generate", s.path("acme/sign"))
	s.run(0, "", "key", "generate", s.path("acme/enc"), "--password-file", password)
	inHex := s.write("sign.txt", strings.ToUpper(s.run(0, "", "key", "convert", s.path("acme/sign.key.pem"), "--public", "--to", "hex")))

	before := "\ufeff" + strings.ReplaceAll(s.read("gateway.yaml"), "\n", "\r\n")
	add := []string{"app", "add", "-c", s.write("gateway.yaml", before), "0010", "--encryption-key", s.path("acme/enc.pub.pem"), "--account", "no: #1", "--operation"}
	s.run(1, "holds a private key", append(add, "*", "--signing-key", s.path("acme/sign.key.pem"))...)
	s.run(1, "no route has the path", append(add, "/nowhere", "--signing-key", inHex)...)
	if absent(t, s.path("apps/[a-z]*")); s.read("gateway.yaml") != before {
		t.Error("a failure changed the config")
	}
	succeed(t, os.Chmod(s.path("gateway.yaml"), 0o660))
	s.run(0, "", append(add, "*", "--signing-key", inHex)...)
	s.write("gateway.yaml", before) // as a run leaves it that is killed before its last step
	s.run(1, "holds other keys", append(add, "*", "--signing-key", s.path("acme/enc.pub.pem"))...)
	matches(t, s.run(0, "", append(add, "*", "--signing-key", inHex)...), "reload the gateway")
	if absent(t, s.path("write-set-*")); testkit.Must(os.Stat(s.path("gateway.yaml"))).Mode() != 0o660 {
		t.Error("the config has lost its mode")
	}
	s.run(1, "registered already", append(add, "*", "--signing-key", inHex)...)
	if added := regexp.MustCompile(`(?s)  - id: "0010".*?(  - id: demo)`); added.ReplaceAllString(s.read("gateway.yaml"), "$1") != before {
		t.Errorf("more than the app was changed:\n%s", s.read("gateway.yaml"))
	}

	s.serve()
	s.edit("adapter.yaml", "demo-partner", "0010")
	s.edit("adapter.yaml", "partner/sign.key.pem", "acme/sign.key.pem")
	s.edit("adapter.yaml", "partner/enc.key.pem", "acme/enc.key.pem")
	s.call(2, "protected by a password", "/http/rates")
	s.edit("adapter.yaml", "acme/enc.key.pem", "acme/enc.key.pem\n  password_file: password")
	matches(t, s.call(0, "", "-i", "/http/rates"), `(?s)^200 OK\n.*USD/CNY`)
	matches(t, s.call(0, "", "/mcp", "--mcp", "tools/call", "-d", `{"name":"reconcile","arguments":{"account":"A"}}`), "balances at")
	message := s.write("message.json", `{"message":{"messageId":"m","role":"ROLE_USER","parts":[{"text":"a loan"}]}}`)
	matches(t, s.call(0, "", "/a2a/message:stream", "-d", "@"+message), `(?s)SUBMITTED.*draft offer.*COMPLETED`)
	matches(t, s.call(1, "status 404", "/other"), "no_route")
	s.edit("adapter.yaml", "bank/sign.pub.pem", "acme/sign.pub.pem")
	if got := s.call(1, "status 502", "/http/rates"); !strings.Contains(got, "untrusted_key") || strings.Contains(got, "USD") {
		t.Errorf("got %s", got)
	}
}

func TestAppAddKeepsNoPrivateKeyFromBesideACertificate(t *testing.T) {
	s, ca := initialise(t, http.NotFoundHandler()), devca.New("ca")
	succeed(t, errors.Join(ca.Write(s.path("ca")), ca.Server("127.0.0.1").Write(s.path("server")), ca.Client("acme").Write(s.path("acme"))))
	s.edit("gateway.yaml", "routes:\n", "channel: {tls: {certificate: server.pem, private_key: server.key.pem}, clients: {ca: ca.pem, without_crl: true, optional: true}}\nroutes:\n")
	s.run(0, "", "key", "generate", s.path("sign"))
	s.run(0, "", "app", "add", "-c", s.path("gateway.yaml"), "acme", "--signing-key", s.path("sign.pub.pem"), "--operation", "*",
		"--certificate", s.write("both.pem", s.read("acme.key.pem")+s.read("acme.pem")))
	if got := s.read("apps/app-acme/tls.pem"); got != s.read("acme.pem") {
		t.Errorf("it kept\n%s", got)
	}
}

func TestCallSaysWhenAStreamEndedEarly(t *testing.T) {
	s := initialise(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		_, _ = io.WriteString(w, "data: "+r.Header.Get("X-Order")+"\n\ndata: cut")
	}))
	s.serve()
	matches(t, s.call(3, "upstream_error", "/http/x", "-H", "X-Order: 1,2"), "^data: 1,2\n\n$")
}

func TestCallFollowsATaskFromACursor(t *testing.T) {
	s := initialise(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		_, _ = io.WriteString(w, "data: "+testbed.Task("t", "WORKING")+"\n\ndata: "+testbed.Status("t", "COMPLETED")+"\n\n")
	}))
	s.serve()
	whole := s.call(0, "", "/a2a/message:stream", "-d", `{"message":{"messageId":"m","role":"ROLE_USER","parts":[{"text":"go"}]}}`)
	first, rest, _ := strings.Cut(whole, "\n\n")
	cursor := regexp.MustCompile(`id: (.*)`).FindStringSubmatch(first)[1]
	if got := s.call(0, "", "/a2a/tasks/t:subscribe", "-X", "POST", "-H", "Last-Event-ID: "+cursor); got != rest || rest == "" {
		t.Errorf("got %q, want %q", got, rest)
	}
}

func TestCallSaysWhyTheGatewayIsOutOfReach(t *testing.T) {
	s := initialise(t, http.NotFoundHandler())
	matches(t, s.call(1, "connection refused", "/http/x"), "gateway_unreachable")
}

func TestKeyConvertsToEachFormAndBack(t *testing.T) {
	s := &setup{t: t, dir: t.TempDir()}
	id := regexp.MustCompile(`\w{32}`).FindString(s.run(0, "", "key", "generate", s.path("k")))
	s.run(1, "exists", "key", "generate", s.path("k"))
	s.run(2, "name a file", "key", "convert", s.path("k.key.pem"))
	from := s.path("k.key.pem")
	for _, form := range []string{"hex", "sec1", "der", "base64", "pem"} {
		s.run(0, "", "key", "convert", from, "--to", form, "-o", s.path(form))
		if from = s.path(form); testkit.Must(os.Stat(from)).Mode() != 0o600 {
			t.Errorf("%s is open to others", form)
		}
	}
	if s.read("pem") != s.read("k.key.pem") {
		t.Error("the key changed on its way")
	}
	matches(t, s.run(0, "", "key", "inspect", s.path("base64"), "--json"), `^{"form":"PKCS#8 in base64","key_id":"`+id+`","kind":"private","point":"04\w{128}"}\n$`)
}

func TestExplainNamesWhatOpenSSLDoes(t *testing.T) {
	_, err := exec.LookPath("openssl")
	testkit.Need(t, "openssl", err)
	s := initialise(t, http.NotFoundHandler())
	request := s.call(0, "", "--dry-run", "/http/pay?a=1", "-d", "{}")
	explain := func(code int, request string) string {
		return s.run(code, "", "explain", "--key", s.path("partner/sign.pub.pem"), s.write("request.txt", request))
	}
	base := regexp.MustCompile(`(?s)BANK-REQUEST-v1\n.*?\n\n`).FindString(explain(0, request))
	der := testkit.Must(exec.Command("openssl", "pkeyutl", "-sign", "-rawin", "-digest", "sm3", "-pkeyopt", "distid:",
		"-inkey", s.path("partner/sign.key.pem"), "-in", s.write("base", base[:len(base)-1])).Output())
	request = regexp.MustCompile(`Bank-Signature: \S+`).ReplaceAllLiteralString(request, "Bank-Signature: "+base64.StdEncoding.EncodeToString(der))
	matches(t, explain(1, request), "\n- The signature is in DER.*\n- The user ID was empty.*\n$")
	explain(2, "not a request")
}
