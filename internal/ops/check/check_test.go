package check

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/dev/devca"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/internal/transport/secure"
)

func TestCheckTellsTLSMistakesApart(t *testing.T) {
	ca := devca.New("bank")
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.TLS = &tls.Config{Certificates: ca.Server("127.0.0.1").TLS(), ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: ca.Pool()}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	for want, settings := range map[string]*tls.Config{
		"tls.ca":          nil,
		"tls.server_name": {RootCAs: ca.Pool(), ServerName: "other.example"},
		"tls.certificate": {RootCAs: ca.Pool()},
		"":                {RootCAs: ca.Pool(), Certificates: ca.Client("gateway").TLS()},
	} {
		_, err := reach(context.Background(), testkit.Must(url.Parse(server.URL)), secure.Client{TLS: settings})
		if (err == nil) != (want == "") || err != nil && !strings.Contains(hintFor(err, ""), want) {
			t.Errorf("got %v, want a hint of %q", err, want)
		}
	}
}

func TestCoverageFollowsOverlappingPeriods(t *testing.T) {
	now := time.Now()
	days := func(from, to int) envelope.Validity {
		return envelope.Validity{NotBefore: now.AddDate(0, 0, from), NotAfter: now.AddDate(0, 0, to)}
	}
	for _, c := range []struct {
		periods     []envelope.Validity
		fails, warn bool
	}{
		{[]envelope.Validity{{}}, false, false},
		{[]envelope.Validity{days(5, 90), days(-1, 5)}, false, false},
		{[]envelope.Validity{days(6, 90), days(-1, 5)}, true, true},
		{[]envelope.Validity{days(-9, -1), days(1, 90)}, true, false},
	} {
		if _, err := coverage(c.periods...); (err != nil) != c.fails || errors.As(err, new(warning)) != c.warn {
			t.Errorf("%v: got %v", c.periods, err)
		}
	}
}
