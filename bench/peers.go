package bench

import (
	"cmp"
	"fmt"

	"github.com/qifeng-gateway/qifeng/internal/dev/child"
)

// A peer is a relay that can be measured.
type peer struct {
	name, program string
	// command and config are templates over a setup.
	command []string
	config  string // saved as peer.conf
	verify  verifier

	streamsOnly, onlyHTTP1 bool
	// gateway is set for Qifeng, and the rest vary it.
	gateway, encrypt, simulatedHSM, traced bool
	guard                                  string // of the MCP route
	adapter                                bool   // one stands in front, and is what is measured
	noEvidence                             bool   // the adapter keeps none
	translated                             bool   // what is measured has an older revision at its edge: the upstream's, or an adapter's clients'

	keepsTLS       bool // and HTTP/1.1, in a run over TLCP or HTTP/2, to compare with
	onlyHandshakes bool
}

// One worker each, buffers of 64 KiB, nothing held back or logged, connections kept on both sides,
// and the TLS version and cipher that Go chooses. Smaller buffers cost both more for a burst, and larger ones gain nothing.
// By default HAProxy keeps no upstream connection once a fifth of its descriptors are in use.
const (
	nginxConfig = `daemon off; master_process off; pid nginx.pid;
events { worker_connections {{.Slots}}; }
http {
  access_log off;
  client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
  keepalive_requests 1000000000;
  upstream source { server {{.Upstream}}; keepalive {{.Connections}}; keepalive_requests 1000000000; }
  server {
    listen {{.Listen}}{{with .TLS}} ssl{{if $.HTTP2}} http2{{end}};
    ssl_certificate "{{.}}"; ssl_certificate_key "{{.}}";
    ssl_protocols TLSv1.3; ssl_conf_command Ciphersuites TLS_AES_128_GCM_SHA256{{end}};
    location / {
      proxy_pass http://source; proxy_http_version 1.1; proxy_set_header Connection "";
      proxy_buffering off; proxy_buffer_size 64k; proxy_buffers 4 64k; proxy_read_timeout 1h;
    }
  }
}
`
	haproxyConfig = `global
  nbthread 1
  tune.bufsize 65536
  maxconn {{.Connections}}
  tune.pool-low-fd-ratio 100
  tune.pool-high-fd-ratio 100
listen relay
  mode http
  option http-no-delay
  http-reuse always
  timeout connect 10s
  timeout client 1h
  timeout server 1h
  bind {{.Listen}}{{with .TLS}} ssl crt "{{.}}" ciphersuites TLS_AES_128_GCM_SHA256{{end}}{{if .HTTP2}} alpn h2{{end}}
  server source {{.Upstream}}
`
)

func (p *peer) hasOlderUpstream() bool { return p.translated && !p.adapter }
func (p *peer) hasOlderClients() bool  { return p.translated && p.adapter }

func findPeer(name, qifeng string) (*peer, error) {
	serve := []string{"bench", "serve", "--config={{.Dir}}/gateway.yaml", "--counter={{.Counter}}"}
	p, known := map[string]*peer{
		"nginx":                {command: []string{"-p", "{{.Dir}}", "-e", "stderr", "-c", "{{.Dir}}/peer.conf"}, config: nginxConfig},
		"haproxy":              {command: []string{"-db", "-f", "{{.Dir}}/peer.conf"}, config: haproxyConfig},
		"qifeng":               {gateway: true, verify: verifySeals},
		tlsPeer:                {gateway: true, verify: verifySeals, keepsTLS: true},
		"qifeng-encrypted":     {gateway: true, verify: verifySeals, encrypt: true},
		"qifeng-simulated-hsm": {gateway: true, verify: verifySeals, simulatedHSM: true},
		"qifeng-traced":        {gateway: true, verify: verifySeals, traced: true},
		"qifeng-guarded":       {gateway: true, verify: verifySeals, guard: "{rules: [{detect: [card, id_number, mobile], action: mask}]}"},
		"qifeng-translated":    {gateway: true, verify: verifySeals, translated: true},
		"adapter-translated":   {gateway: true, adapter: true, translated: true},
		"adapter":              {gateway: true, adapter: true},
		"adapter-no-evidence":  {gateway: true, adapter: true, noEvidence: true},
		"baseline": {program: qifeng, verify: verifyBaseline, streamsOnly: true, onlyHTTP1: true, command: []string{
			"bench", "baseline", "--listen={{.Listen}}", "--upstream=http://{{.Upstream}}", "--key={{.Dir}}/bank/sign.key.pem", "--tls={{.TLS}}",
		}},
	}[name]
	if !known {
		return nil, fmt.Errorf("%s is not a known relay", name)
	}
	if p.name = name; p.gateway {
		p.program, p.command = qifeng, serve
	}
	p.program = cmp.Or(p.program, name)
	_, err := child.Find(p.program)
	return p, err
}
