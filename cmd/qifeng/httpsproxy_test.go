package main

import (
	"encoding/base64"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

// proxiedName is known only to a webProxy. Go takes no proxy for loopback, and resolves no name that it gives to one.
const proxiedName = "gateway.invalid"

// A webProxy leads to one address: from a CONNECT for proxiedName, or from any connection to its forwarder.
type webProxy struct {
	address, forwarder string
	sent               atomic.Pointer[testkit.Log] // by clients, since it was last set
}

func startProxy(t *testing.T, target string) *webProxy {
	p := new(webProxy)
	p.sent.Store(new(testkit.Log))
	carry := func(client net.Conn) {
		defer func() { _ = client.Close() }()
		server, err := net.Dial("tcp", target)
		if err != nil {
			return
		}
		go func() {
			_, _ = io.Copy(server, io.TeeReader(client, p.sent.Load()))
			_ = server.Close()
		}()
		_, _ = io.Copy(client, server)
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Proxy-Authorization") != "Basic "+base64.StdEncoding.EncodeToString([]byte("agent:open@sesame")) {
			w.WriteHeader(http.StatusProxyAuthRequired)
		} else if r.Method != http.MethodConnect || r.RequestURI != proxiedName+":443" {
			w.WriteHeader(http.StatusBadGateway)
		} else if client, _, err := http.NewResponseController(w).Hijack(); err == nil {
			_, _ = io.WriteString(client, "HTTP/1.1 200 Connection established\r\n\r\n")
			carry(client)
		}
	}))
	t.Cleanup(server.Close)
	listener := testkit.Must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go carry(client)
		}
	}()
	p.address, p.forwarder = server.Listener.Addr().String(), listener.Addr().String()
	return p
}

func TestTheAdapterGoesThroughHTTPSProxy(t *testing.T) {
	t.Parallel()
	for protocol, firstRecord := range map[string]string{"tls": "\x16\x03\x01", "tlcp": "\x16\x01\x01"} {
		t.Run(protocol, func(t *testing.T) {
			t.Parallel()
			s := initialise(t, newTicker(), "--"+protocol)
			s.edit("gateway.yaml", "authorities:\n", "authorities:\n  - "+proxiedName+"\n")
			s.edit("adapter.yaml", "dev: true", "callers: [{name: agent, token_file: token, operations: ['*']}]")
			s.edit("adapter.yaml", s.gateway+"\"\n"+protocol+":\n", proxiedName+"\"\n"+protocol+":\n  server_name: localhost\n")
			token := strings.Repeat("ab", 32)
			s.write("token", token)
			s.serve()
			way := startProxy(t, s.gateway)
			through := func(proxy string, args ...string) *process {
				command := exec.Command(testkit.Must(os.Executable()), append(args, "-c", s.path("adapter.yaml"))...)
				command.Env = append(os.Environ(), "HTTPS_PROXY="+proxy, "NO_PROXY=", "no_proxy=")
				return launchCommand(t, command)
			}
			proxy := "http://agent:open%40sesame@" + way.address
			through(proxy, "check").expectExit(t, 0, "")
			through(proxy, "call", "/http/whole").expectExit(t, 0, "")
			through(proxy, "adapter").awaitListening(t)
			request := testkit.Must(http.NewRequest("GET", "http://"+s.adapter+"/http/whole", nil))
			request.Header.Set("Authorization", "Bearer "+token)
			if response := testkit.Must(http.DefaultClient.Do(request)); response.StatusCode != 200 {
				t.Errorf("got %s", response.Status)
			}
			if sent := way.sent.Load().String(); !strings.HasPrefix(sent, firstRecord) || strings.Contains(sent, "/http/whole") {
				t.Errorf("the proxy saw %q", sent)
			}

			wrong := "http://agent:letmein@" + way.address
			check, call := through(wrong, "check").expectExit(t, 1, ""), through(wrong, "call", "/http/whole").expectExit(t, 1, "407")
			matches(t, check.stdout.String(), `FAIL +gateway: the proxy in HTTPS_PROXY, .* 407 .*\n +hint: Correct HTTPS_PROXY`)
			if strings.Contains(check.stdout.String()+call.stdout.String()+call.stderr.String(), "letmein") {
				t.Error("the proxy's password was printed")
			}
			// A URL's parser takes what comes before the # for the host and port, though it is the user and half the password.
			through("http://"+way.address+"#letmein@"+way.address, "call", "/http/whole").expectExit(t, 1, "not percent-encoded")
		})
	}
}
