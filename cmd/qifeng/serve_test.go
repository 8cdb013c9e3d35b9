package main

import (
	"io"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/dev/devsetup"
	"github.com/qifeng-gateway/qifeng/internal/dev/samplebank"
	"github.com/qifeng-gateway/qifeng/internal/ops/demo"
	"github.com/qifeng-gateway/qifeng/internal/ops/partner"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

func TestOfficialClientsThroughInitServeAndAdapter(t *testing.T) {
	bank := http.NewServeMux() // filled once init has made the key
	s := initialise(t, bank)
	bank.Handle("/", testkit.Must(demo.Bank(strings.TrimPrefix(s.upstream, "http://"), s.path(devsetup.ContextKeyFile))))
	s.edit("gateway.yaml", "routes:\n", "routes:\n  - {path: /http/statement, kind: http, methods: [GET], encrypt: true, upstream: "+s.upstream+"}\n")
	gateway, adapter := s.serve(), s.serveAdapter()
	stage := demo.Stage{Dir: s.dir, Bank: s.upstream, Adapter: "http://" + s.adapter, Partner: partner.AdapterConfig(s.partner, new(testkit.Log).Logger())}
	stage.RestartGateway = func() error {
		gateway.kill()
		gateway = s.serve()
		return nil
	}
	if err := stage.Play(t.Context()); err != nil {
		t.Fatal(err)
	}
	for _, p := range []*process{adapter, gateway} {
		_ = p.Process.Signal(syscall.SIGTERM)
		p.expectExit(t, 0, "")
	}
}

func TestNoRequestIsAcceptedTwiceWhenTheStoreIsLost(t *testing.T) {
	s := initialise(t, samplebank.Handler(""))
	expect := func(request *testbed.Request, status int, code string) {
		t.Helper()
		if got := s.send(request); got.StatusCode != status || got.Header.Get("Bank-Error") != code {
			t.Fatalf("got %s %s", got.Status, testkit.Must(io.ReadAll(got.Body)))
		}
	}
	fresh := func() *testbed.Request { return testbed.Sign(s.partner, "GET", "/http/rates", "") }

	gateway, accepted := s.serve(), fresh()
	expect(accepted, 200, "")
	gateway.kill()

	loseStore := func() {
		if err := os.RemoveAll(s.path("state")); err != nil {
			t.Fatal(err)
		}
	}
	loseStore()
	gateway = s.serve()
	gateway.stderr.Await(t, "the nonce store was lost")
	expect(accepted, 503, "unavailable")
	launch(t, "serve", "-c", s.path("gateway.yaml")).expectExit(t, 1, "in use by another gateway")
	gateway.kill()

	loseStore()
	s.serve("--first-start")
	expect(fresh(), 200, "")
}

func TestInitGuardsItsKeys(t *testing.T) {
	s := initialise(t, http.NotFoundHandler())
	for _, name := range []string{"bank/sign.key.pem", "partner/sign.key.pem", "partner/enc.key.pem"} {
		if mode := testkit.Must(os.Stat(s.path(name))).Mode(); mode != 0o600 {
			t.Errorf("%s has mode %s", name, mode)
		}
	}
	launch(t, "init", s.dir).expectExit(t, 1, "never overwritten")
	launch(t, "init", t.TempDir(), "--listen", "0.0.0.0:8443").expectExit(t, 1, "not on loopback")
	launch(t, "init").expectExit(t, 2, "--help")
}

func TestDemo(t *testing.T) {
	launch(t, "demo").expectExit(t, 0, "").stdout.Await(t, "Bank-Error: replayed")

	kept := launch(t, "demo", "--keep")
	kept.stdout.Await(t, " DIR=")
	_, suggestions, _ := strings.Cut(kept.stdout.String(), "  curl ")
	url, _, _ := strings.Cut(suggestions, "\n")
	if response := testkit.Must(http.Get(url)); response.StatusCode != 200 {
		t.Errorf("%s: %s", url, response.Status)
	}
	_, verify, _ := strings.Cut(suggestions, "  qifeng ")
	verify, variables, _ := strings.Cut(verify, "\n")
	matches(t, variables, `\n  GATEWAY=http://127\.0\.0\.1:\d+ DIR=/`)
	launch(t, strings.Fields(verify)...).expectExit(t, 0, "authentic and complete: 2 events")
	_ = kept.Process.Signal(os.Interrupt)
	kept.expectExit(t, 0, "")
}
