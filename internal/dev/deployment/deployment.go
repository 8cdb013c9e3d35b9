// Package deployment runs a bank's side as real processes on loopback, for
// "qifeng admit" and the soak:
//
//	nginx → two gateways → the caller's upstream
//	           ├→ Redis
//	           └→ a simulated HSM
//
// The embedded set-up is one gateway, on Pebble, with a software key.
package deployment

import (
	"bytes"
	"cmp"
	"context"
	"embed"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"text/template"
	"time"

	"github.com/qifeng-gateway/qifeng/hsmpool/simulator"
	"github.com/qifeng-gateway/qifeng/internal/dev/child"
	"github.com/qifeng-gateway/qifeng/internal/dev/devsetup"
	"github.com/qifeng-gateway/qifeng/internal/dev/freeport"
	"github.com/qifeng-gateway/qifeng/internal/files/durable"
)

//go:embed *.tmpl
var files embed.FS

var templates = template.Must(template.ParseFS(files, "*.tmpl"))

// A Deployment is not safe for concurrent use.
type Deployment struct {
	// Dir has what init writes, a config for each gateway, and the logs.
	Dir string
	// Front is the address that partners call and sign for.
	Front    string
	Gateways []*child.Process
	Redis    *child.Process // nil if embedded
	Keys     []*Key
	// Settings is the rest of each gateway's config: its apps, routes and so on.
	Settings string
	// Admins, if set, has the address of each gateway's admin listener. Their token is in admin.token.
	Admins []string

	command   string
	config    string // of the only gateway, if it has the one that init wrote
	nginx     *child.Process
	processes []*child.Process
}

// A Key is one of the bank's sealing keys.
type Key struct {
	// Stem is the path of its files in Dir, less .key.pem and .pub.pem.
	Stem      string
	NotBefore time.Time
	Device    *child.Process // nil if embedded
	Library   string
}

// Inject makes the key's simulated device fail, or recover.
func (k *Key) Inject(fault simulator.Fault) error {
	return simulator.InjectAt(filepath.Dir(k.Library), fault)
}

// New fills an empty folder, given by its absolute path, and starts nothing. The command is qifeng.
func New(command, dir string, embedded bool) (*Deployment, error) {
	d := &Deployment{Dir: dir, Front: freeport.Address(), command: command}
	addresses := []string{d.Front}
	if !embedded {
		port := freeport.Port()
		d.Redis = d.process("redis", "127.0.0.1:"+port, "Ready to accept connections",
			"redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "", "--appendonly", "yes", "--appendfsync", "always")
		d.nginx = d.process("nginx", d.Front, "event method", "nginx", "-p", dir, "-c", "nginx.conf", "-e", "stderr")
		addresses = []string{freeport.Address(), freeport.Address()}
	}
	d.AddKey("bank/sign", time.Time{})
	for i, address := range addresses {
		d.Gateways = append(d.Gateways, d.process(fmt.Sprint("gateway-", i+1), address, "gateway listening", command, "serve", "--without-services", "-c", d.Config(i)))
	}
	// init's own gateway.yaml is replaced, and so is its upstream.
	err := devsetup.Write(dir, devsetup.Options{Upstream: "http://" + d.Front, Listen: d.Front, AdapterListen: "127.0.0.1:0"})
	if err != nil {
		return nil, err
	}
	return d, errors.Join(os.Remove(d.Path(devsetup.GatewayFile)), os.Mkdir(d.Path("logs"), 0o700))
}

func (d *Deployment) process(name, address, ready string, args ...string) *child.Process {
	p := &child.Process{Name: name, Logs: d.Path("logs"), Args: args, Dir: d.Dir, Address: address, Ready: ready}
	d.processes = append(d.processes, p)
	return p
}

// Path returns that of a file in Dir.
func (d *Deployment) Path(name string) string { return filepath.Join(d.Dir, name) }

// Config returns the path of a gateway's config.
func (d *Deployment) Config(gateway int) string {
	return d.Path(cmp.Or(d.config, fmt.Sprintf("gateway-%d.yaml", gateway+1)))
}

// AddKey adds a key whose files exist. Its device is yet to be started.
func (d *Deployment) AddKey(stem string, notBefore time.Time) *Key {
	k := &Key{Stem: stem, NotBefore: notBefore}
	if d.Redis != nil {
		k.Library = filepath.Join(d.Dir, stem+".hsm", simulator.LibraryName)
		k.Device = d.process("hsm-"+filepath.Base(stem), "", "is listening", d.command, "hsm", "simulate", stem+".hsm", "--key", stem+".key.pem")
	}
	d.Keys = append(d.Keys, k)
	return k
}

// Configure writes the gateways' configs.
func (d *Deployment) Configure() (err error) {
	for i, g := range d.Gateways {
		err = errors.Join(err, render(d.Config(i), "gateway.yaml.tmpl", struct {
			*Deployment
			Gateway *child.Process
			Number  int
		}{d, g, i}))
	}
	return err
}

func render(path, name string, values any) error {
	return durable.Replace(path, 0o600, func(w io.Writer) error { return templates.ExecuteTemplate(w, name, values) })
}

// Start follows Configure. Call Stop even if it fails.
func (d *Deployment) Start(ctx context.Context) error {
	if d.Redis == nil {
		return d.Gateways[0].Start(ctx)
	}
	if err := render(d.Path("nginx.conf"), "nginx.conf.tmpl", d); err != nil {
		return err
	}
	for _, p := range []*child.Process{d.Redis, d.nginx, d.Keys[0].Device} {
		if err := p.Start(ctx); err != nil {
			return err
		}
	}
	if err := d.Gateways[0].Start(ctx, "--first-start"); err != nil {
		return err
	}
	return d.Gateways[1].Start(ctx)
}

// Gateway returns a process, yet to be started, for one more gateway's config in Dir. It is not behind the front.
func (d *Deployment) Gateway(config, address string) *child.Process {
	return d.process(strings.TrimSuffix(config, ".yaml"), address, "gateway listening", d.command, "serve", "-c", config)
}

// Adapter returns a process, yet to be started, for an adapter's config in Dir.
func (d *Deployment) Adapter(config, address string) *child.Process {
	return d.process(strings.TrimSuffix(config, ".yaml"), address, "adapter listening", d.command, "adapter", "-c", config)
}

// Service returns a process, yet to be started, for one of the services of a config in Dir.
func (d *Deployment) Service(name, config, address string) *child.Process {
	return d.process(name+"-of-"+strings.TrimSuffix(config, ".yaml"), address, "service listening", d.command, "service", name, "-c", config)
}

// Run runs one of qifeng's commands on the first gateway's config, and returns its standard output.
func (d *Deployment) Run(ctx context.Context, args ...string) (string, error) {
	command, complaint := exec.CommandContext(ctx, d.command, append(args, "-c", d.Config(0))...), new(bytes.Buffer)
	command.Stderr = complaint
	output, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("qifeng %s: %w\n%s", strings.Join(args, " "), err, complaint)
	}
	return string(output), nil
}

// Stop ends the gateways, so that they seal their audit logs, and then the rest.
func (d *Deployment) Stop() (err error) {
	for _, g := range d.Gateways {
		err = errors.Join(err, g.Stop())
	}
	for _, p := range slices.Backward(d.processes) {
		err = errors.Join(err, p.Kill())
	}
	return err
}
