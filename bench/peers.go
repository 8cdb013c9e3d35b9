package bench

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/devsetup"
)

// A peer is a relay that can be measured.
type peer struct {
	name, program string
	// In args and config, the words in capitals are filled in.
	args   []string
	config string // saved as DIR/peer.conf
	verify verifier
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
	p, known := map[string]*peer{
		"nginx":    {args: []string{"-p", "DIR", "-e", "stderr", "-c", "DIR/peer.conf"}, config: nginxConfig},
		"haproxy":  {args: []string{"-db", "-f", "DIR/peer.conf"}, config: haproxyConfig},
		"qifeng":   {program: qifeng, args: []string{"serve", "-c", "DIR/" + devsetup.GatewayFile}, verify: verifySeals},
		"baseline": {program: qifeng, args: []string{"bench", "baseline", "--listen=LISTEN", "--upstream=http://UPSTREAM", "--key=DIR/bank/sign.key.pem"}, verify: verifyBaseline},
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

// A process is a running peer.
type process struct {
	*exec.Cmd
	partner *config.Adapter // the keys and address to call it with
	logPath string
	exited  chan struct{}
}

// start runs the peer in dir, on the set-up that init writes.
func (p *peer) start(ctx context.Context, dir, upstream string, streams int, encrypt bool) (*process, error) {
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
	running := &process{Cmd: exec.Command(p.program), logPath: filepath.Join(dir, "peer.log"), exited: make(chan struct{})}
	for _, arg := range p.args {
		running.Args = append(running.Args, fill(arg))
	}
	if running.partner, err = config.LoadAdapter(filepath.Join(dir, devsetup.AdapterFile)); err != nil {
		return nil, err
	}
	if err := running.launch(ctx, listen); err != nil {
		return nil, running.explain(err)
	}
	return running, nil
}

func freeAddress() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), listener.Close()
}

// launch returns once the process listens.
func (p *process) launch(ctx context.Context, address string) error {
	log, err := os.Create(p.logPath)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	p.Stdout, p.Stderr, p.SysProcAttr = log, log, dieWithParent()
	if err := p.Start(); err != nil {
		return err
	}
	go func() {
		_ = p.Wait()
		close(p.exited)
	}()
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for {
		select {
		case <-p.exited:
			return fmt.Errorf("it ended with %s", p.ProcessState)
		case <-ctx.Done():
			p.stop()
			return fmt.Errorf("waiting for it to listen: %w", ctx.Err())
		case <-time.After(20 * time.Millisecond):
			if conn, err := net.Dial("tcp", address); err == nil {
				return conn.Close()
			}
		}
	}
}

func (p *process) stop() {
	_ = p.Process.Kill()
	<-p.exited
}

// explain adds the end of the process's log to an error.
func (p *process) explain(err error) error {
	log, _ := os.ReadFile(p.logPath)
	return fmt.Errorf("%w\n%s", err, log[max(0, len(log)-1000):])
}

// usage is what a process has cost so far.
type usage struct {
	cpu      time.Duration
	resident int // bytes
}
