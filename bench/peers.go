package bench

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/qifeng-gateway/qifeng/hsmpool/simulator"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/devsetup"
)

// A peer is a relay that can be measured.
type peer struct {
	name, program string
	// In args and config, the words in capitals are filled in.
	args         []string
	config       string // saved as DIR/peer.conf
	verify       verifier
	simulatedHSM bool
	guard        string // of the MCP route
}

// One worker each, default buffer sizes, and nothing held back or logged.
const (
	nginxConfig = `daemon off; master_process off; pid nginx.pid;
events { worker_connections SLOTS; }
http {
  access_log off;
  client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
  server {
    listen LISTEN;
    location / {
      proxy_pass http://UPSTREAM; proxy_http_version 1.1; proxy_set_header Connection "";
      proxy_buffering off; proxy_read_timeout 1h;
    }
  }
}
`
	haproxyConfig = `global
  nbthread 1
  maxconn STREAMS
listen relay
  mode http
  option http-no-delay
  timeout connect 10s
  timeout client 1h
  timeout server 1h
  bind LISTEN
  server source UPSTREAM
`
)

func findPeer(name, qifeng string) (*peer, error) {
	serve := []string{"serve", "-c", "DIR/" + devsetup.GatewayFile}
	p, known := map[string]*peer{
		"nginx":                {args: []string{"-p", "DIR", "-e", "stderr", "-c", "DIR/peer.conf"}, config: nginxConfig},
		"haproxy":              {args: []string{"-db", "-f", "DIR/peer.conf"}, config: haproxyConfig},
		"qifeng":               {program: qifeng, args: serve, verify: verifySeals},
		"qifeng-simulated-hsm": {program: qifeng, args: serve, verify: verifySeals, simulatedHSM: true},
		"qifeng-guarded":       {program: qifeng, args: serve, verify: verifySeals, guard: "{rules: [{detect: [card, id_number, mobile], action: mask}]}"},
		"baseline":             {program: qifeng, args: []string{"bench", "baseline", "--listen=LISTEN", "--upstream=http://UPSTREAM", "--key=DIR/bank/sign.key.pem"}, verify: verifyBaseline},
	}[name]
	if !known {
		return nil, fmt.Errorf("%s is not a known relay", name)
	}
	p.name = name
	for _, candidate := range []string{p.program, name, "/usr/sbin/" + name} { // which is not on a user's PATH
		if path, err := exec.LookPath(candidate); err == nil {
			p.program = path
			return p, nil
		}
	}
	return nil, fmt.Errorf("%s is not installed", name)
}

// A deployment is a running peer.
type deployment struct {
	*process
	device  *process        // or nil
	partner *config.Adapter // the keys and address to call it with
}

// start runs the peer in dir, on the set-up that init writes.
func (p *peer) start(ctx context.Context, dir, upstream string, streams int, encrypt bool) (d *deployment, err error) {
	listen, err := freeAddress()
	if err != nil {
		return nil, err
	}
	if err := devsetup.Write(dir, devsetup.Options{Upstream: "http://" + upstream, Listen: listen, AdapterListen: "127.0.0.1:0", Encrypt: encrypt}); err != nil {
		return nil, err
	}
	fill := strings.NewReplacer("DIR", dir, "LISTEN", listen, "UPSTREAM", upstream,
		"STREAMS", fmt.Sprint(streams+20), "SLOTS", fmt.Sprint(5*streams/2+64)).Replace
	if err := os.WriteFile(filepath.Join(dir, "peer.conf"), []byte(fill(p.config)), 0o600); err != nil {
		return nil, err
	}
	d = new(deployment)
	if d.partner, err = config.LoadAdapter(filepath.Join(dir, devsetup.AdapterFile)); err != nil {
		return nil, err
	}
	if p.guard != "" {
		if err := editGateway(dir, "kind: mcp\n", "kind: mcp\n    guard: "+p.guard+"\n"); err != nil {
			return nil, err
		}
	}
	if p.simulatedHSM {
		if d.device, err = moveKeyToSimulator(ctx, p.program, dir); err != nil {
			return nil, err
		}
	}
	command := exec.Command(p.program)
	for _, arg := range p.args {
		command.Args = append(command.Args, fill(arg))
	}
	if d.process, err = launch(ctx, command, filepath.Join(dir, "peer.log"), "tcp", listen); err != nil {
		d.stop()
		return nil, err
	}
	return d, nil
}

func (d *deployment) stop() {
	for _, p := range []*process{d.process, d.device} {
		if p != nil {
			p.kill()
		}
	}
}

// editGateway fails if the text is not there, or the wrong set-up would be measured.
func editGateway(dir, old, replacement string) error {
	path := filepath.Join(dir, devsetup.GatewayFile)
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	before, after, found := strings.Cut(string(text), old)
	if !found {
		return fmt.Errorf("%s lacks %q", path, old)
	}
	return os.WriteFile(path, []byte(before+replacement+after), 0o600)
}

// moveKeyToSimulator runs the default simulated device, and has the gateway seal with it.
func moveKeyToSimulator(ctx context.Context, qifeng, dir string) (*process, error) {
	const inDevice = `{public_key: bank/sign.pub.pem, devices: [{pin_file: pin, pkcs11: {module: %s, token: %s, key: %s, preset: sansec}}]}`
	key := fmt.Sprintf(inDevice, simulator.LibraryName, simulator.TokenLabel, simulator.KeyLabel)
	if err := editGateway(dir, "private_key: bank/sign.key.pem", key); err != nil {
		return nil, err
	}
	socket, err := simulator.Socket(dir)
	if err != nil {
		return nil, err
	}
	command := exec.Command(qifeng, "hsm", "simulate", dir, "--key", filepath.Join(dir, "bank/sign.key.pem"))
	return launch(ctx, command, filepath.Join(dir, "device.log"), "unix", socket)
}

func freeAddress() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), listener.Close()
}
