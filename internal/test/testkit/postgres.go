//go:build unix

package testkit

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// A Postgres is a real server on loopback, which trusts everyone.
type Postgres struct {
	// URL is that of an empty database.
	URL string

	t        testing.TB
	bin, dir string
	port     string
	running  *exec.Cmd
	exited   chan struct{}
}

// StartPostgres runs one until the test ends. Each setting is NAME=VALUE.
func StartPostgres(t testing.TB, settings ...string) *Postgres {
	t.Helper()
	initdb, err := exec.LookPath(cmp.Or(append(Must(filepath.Glob("/usr/lib/postgresql/*/bin/initdb")), "initdb")...))
	Need(t, "PostgreSQL", err)
	// The test's own folder may be closed to the user that the server runs as.
	p := &Postgres{t: t, bin: filepath.Dir(initdb), dir: Must(os.MkdirTemp("/tmp", "qifeng-postgres-")), port: FreePort()}
	p.URL = "postgres://qifeng@127.0.0.1:" + p.port + "/postgres"
	t.Cleanup(func() {
		p.end(syscall.SIGQUIT)
		_ = os.RemoveAll(p.dir)
	})
	if os.Getuid() == 0 {
		_ = os.Chown(p.dir, nobody, nobody) // initdb reports it
	}
	if output, err := p.command("initdb", "--no-sync", "--auth=trust", "--username=qifeng", "--encoding=UTF8", "--no-locale").CombinedOutput(); err != nil {
		t.Fatalf("initdb: %v\n%s", err, output)
	}
	p.Start(settings...)
	return p
}

// nobody runs the server in place of root, which it refuses.
const nobody = 65534

func (p *Postgres) command(program string, args ...string) *exec.Cmd {
	command := exec.Command(filepath.Join(p.bin, program), append(args, "-D", p.dir)...)
	if command.Dir = p.dir; os.Getuid() == 0 {
		command.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	return command
}

// Start returns once the server has recovered. It cannot start until the sessions of one that was killed have gone.
func (p *Postgres) Start(settings ...string) {
	p.t.Helper()
	var args []string
	for _, setting := range slices.Concat([]string{"listen_addresses=127.0.0.1", "port=" + p.port, "unix_socket_directories="}, settings) {
		args = append(args, "-c", setting)
	}
	var log *Log
	Eventually(p.t, "PostgreSQL is ready", func() bool {
		select {
		case <-p.exited:
			p.running = nil
		default:
		}
		if p.running == nil {
			command, exited := p.command("postgres", args...), make(chan struct{})
			log = new(Log)
			command.Stderr = log
			if err := command.Start(); err != nil {
				p.t.Fatal(err)
			}
			p.running, p.exited = command, exited
			go func() {
				_ = command.Wait() // also for its sessions, which share its log
				close(exited)
			}()
		}
		return strings.Contains(log.String(), "ready to accept connections")
	})
}

// Kill is kill -9.
func (p *Postgres) Kill() { p.end(syscall.SIGKILL) }

func (p *Postgres) end(signal syscall.Signal) {
	if p.running != nil {
		_ = p.running.Process.Signal(signal) // it may have ended
		<-p.exited
		p.running = nil
	}
}
