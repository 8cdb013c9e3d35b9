package bench

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"time"
)

// A process is a server that the benchmark started.
type process struct {
	*exec.Cmd
	logPath string
	exited  chan struct{}
}

// usage is what a process has cost so far.
type usage struct {
	cpu            time.Duration
	resident, peak int // bytes
}

// launch returns once the command listens at the address.
func launch(ctx context.Context, command *exec.Cmd, logPath, network, address string) (*process, error) {
	log, err := os.Create(logPath)
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()
	p := &process{command, logPath, make(chan struct{})}
	p.Stdout, p.Stderr, p.SysProcAttr = log, log, dieWithParent()
	if err := p.Start(); err != nil {
		return nil, err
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
			return nil, p.explain(fmt.Errorf("it ended with %s", p.ProcessState))
		case <-ctx.Done():
			p.kill()
			return nil, p.explain(fmt.Errorf("waiting for it to listen: %w", ctx.Err()))
		case <-time.After(20 * time.Millisecond):
			if conn, err := net.Dial(network, address); err == nil {
				_ = conn.Close()
				return p, nil
			}
		}
	}
}

func (p *process) usage() (usage, error) { return usageOf(p.Process.Pid) }

func (p *process) kill() {
	_ = p.Process.Kill()
	<-p.exited
}

// explain adds the end of the process's log to an error.
func (p *process) explain(err error) error {
	log, _ := os.ReadFile(p.logPath)
	return fmt.Errorf("%w\n%s", err, log[max(0, len(log)-1000):])
}

func freeAddress() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), listener.Close()
}
