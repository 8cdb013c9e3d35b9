package pipeline_test

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/dev/child"
	"github.com/qifeng-gateway/qifeng/internal/dev/devca"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/proxy/adapter"
)

// A fronted gateway stands behind real nginx, with the config that is shipped.
type fronted struct {
	*secured
	front string
}

// startFronted changes that config's two addresses, and any further pairs of texts.
func startFronted(t *testing.T, partners *devca.CA, edits ...string) fronted {
	program, err := child.Find("nginx")
	testkit.Need(t, "nginx", err)
	f := fronted{startSecured(t, partners, withTLS, withClients, withTerminator), testkit.FreeAddress()}
	f.files.Keep(map[string]*devca.Identity{"front": f.bank.Server("bank.invalid")})
	f.files.Write("nginx.conf", string(testkit.Must(os.ReadFile("../../../docs/nginx.conf"))))
	edits = append(edits, "listen 443", "listen "+f.front, "server 127.0.0.1:8443", "server "+f.Address)
	for i := 0; i < len(edits); i += 2 {
		f.files.Edit("nginx.conf", edits[i], edits[i+1])
	}

	var log testkit.Log
	nginx := exec.CommandContext(t.Context(), program, "-p", f.files.Dir, "-c", "nginx.conf", "-e", "stderr", "-g", "daemon off; master_process off;")
	if nginx.Stderr = &log; nginx.Start() != nil {
		t.Fatal("nginx did not start")
	}
	t.Cleanup(func() { _ = nginx.Wait() })
	testkit.Eventually(t, "nginx listens", func() bool {
		if strings.Contains(log.String(), "[emerg]") {
			t.Fatal(&log)
		}
		conn, err := net.Dial("tcp", f.front)
		return err == nil && conn.Close() == nil
	})
	return f
}

func (f fronted) frontTLS(client *devca.Identity) *tls.Config {
	config := f.tlsAs(client)
	config.ServerName = "bank.invalid"
	return config
}

func (f fronted) through(client *devca.Identity) *testbed.Conn {
	return f.dialTLS(f.front, f.frontTLS(client))
}

func TestBehindNginx(t *testing.T) {
	f := startFronted(t, devca.New("partners"))
	forged := []string{"X-Real-IP: 192.0.2.7", reportOf(f.agent)}
	f.gets(served("127.0.0.1", f.agent), f.through(f.agent), forged...)
	f.gets("403 no_certificate", f.through(nil), forged...)
	f.gets("403 wrong_certificate", f.through(f.partners.Client("rival")), forged...)
	f.gets("400 unsealed", f.through(devca.New("strangers").Client("agent")), forged...)

	open := f.openOn(f.through(f.agent))
	f.revokeAgent()
	open.sees(t, "denied")
	f.gets("403 bad_certificate", f.through(f.agent))
}

func TestSignedRequestsSurviveHTTP2AtNginx(t *testing.T) {
	f := startFronted(t, devca.New("partners"))
	transport := &http.Transport{
		Protocols: new(http.Protocols), TLSClientConfig: f.frontTLS(f.agent), DisableCompression: true,
		DialContext: func(context.Context, string, string) (net.Conn, error) { return net.Dial("tcp", f.front) },
	}
	transport.Protocols.SetHTTP2(true)
	client := http.Client{Transport: testkit.Must(adapter.New(adapter.Config{
		Gateway: "https://bank.invalid", Transport: transport, SignHeaders: []string{"Odd_Name.1"},
		AppID: f.Partner.AppID, Signer: f.Partner.SigningKey.Software, BankKeys: f.Partner.BankKeys,
	}))}
	defer client.CloseIdleConnections()
	for target, body := range map[string]string{"/http/%e5%8D%8E:a?b=%2f+c&&": "", "/http/large": strings.Repeat("x", 2<<20)} {
		request := testkit.Must(http.NewRequest("POST", target, strings.NewReader(body)))
		request.Header.Set("Odd_Name.1", "a")
		response := testkit.Must(client.Do(request))
		want := strings.Replace(served("127.0.0.1", f.agent), "200 /http/", target, 1)
		if got := string(testkit.Must(io.ReadAll(response.Body))); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
		_ = response.Body.Close()
	}
}

// The TLCP handshake is simulated, since stock nginx has none: the certificate
// that it would have seen comes in a header. All after that is real.
func TestSM2ClientsBehindNginx(t *testing.T) {
	f := startFronted(t, devca.NewSM2("partners"), "$ssl_client_escaped_cert", "$http_simulated_handshake")
	showing := func(client *devca.Identity) string {
		return strings.Replace(reportOf(client), "X-Client-Certificate", "Simulated-Handshake", 1)
	}
	f.gets(served("127.0.0.1", f.agent), f.through(nil), showing(f.agent))
	f.gets("403 bad_certificate", f.through(nil), showing(devca.NewSM2("partners").Client("agent")))
	f.gets("403 wrong_certificate", f.through(nil), showing(f.partners.Client("rival")))
	f.revokeAgent()
	f.gets("403 bad_certificate", f.through(nil), showing(f.agent))
}
