// Package child runs the servers of a benchmark, an admission run or the soak, and waits until each is ready.
package child

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"
)

// patience bounds each wait for a process.
const patience = time.Minute

// A Process is one run of a program after another, with one log. It is not safe for concurrent use.
type Process struct {
	// Name is for errors, and for its file in the folder Logs.
	Name, Logs string
	// Args begin with the program, which runs in Dir if that is set.
	Args []string
	Dir  string
	// Address is where it listens, if on TCP.
	Address string
	// Ready is what it prints once it is. One that prints nothing is ready when Address answers.
	Ready string

	running *exec.Cmd
	exited  chan struct{}
}

// LogPath is the file that has all that it printed.
func (p *Process) LogPath() string { return filepath.Join(p.Logs, p.Name+".log") }

// PID is that of a running process.
func (p *Process) PID() int { return p.running.Process.Pid }

// Start returns once the program is ready. One that is running is left alone.
func (p *Process) Start(ctx context.Context, flags ...string) error {
	if p.running != nil {
		return nil
	}
	log, err := os.OpenFile(p.LogPath(), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	return p.await(ctx, p.Ready, func() error {
		program, err := Find(p.Args[0])
		if err != nil {
			return err
		}
		command, exited := exec.Command(program, slices.Concat(p.Args[1:], flags)...), make(chan struct{})
		command.Dir, command.Stdout, command.Stderr, command.SysProcAttr = p.Dir, log, log, attributes()
		if err := command.Start(); err != nil {
			return err
		}
		p.running, p.exited = command, exited
		go func() {
			_ = command.Wait() // Stop reads the status
			close(exited)
		}()
		return nil
	})
}

// await does something, and waits for the log to gain a text, or with none for the address to answer.
func (p *Process) await(ctx context.Context, text string, do func() error) error {
	log, err := os.Open(p.LogPath())
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	if _, err := log.Seek(0, io.SeekEnd); err != nil {
		return err
	} else if err := do(); err != nil {
		return fmt.Errorf("%s: %w", p.Name, err)
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for gained := new(bytes.Buffer); !bytes.Contains(gained.Bytes(), []byte(text)) || text == "" && !p.listening(); {
		select {
		case <-p.exited:
			return p.Explain(fmt.Errorf("ended with %s", p.running.ProcessState))
		case <-ctx.Done():
			return p.Explain(fmt.Errorf("waiting for %q: %w", cmp.Or(text, p.Address), ctx.Err()))
		case <-time.After(10 * time.Millisecond):
		}
		if _, err := gained.ReadFrom(log); err != nil {
			return err
		}
	}
	return nil
}

func (p *Process) listening() bool {
	conn, err := net.Dial("tcp", p.Address)
	return err == nil && conn.Close() == nil
}

// Signal sends one to a running process.
func (p *Process) Signal(signal os.Signal) error { return p.running.Process.Signal(signal) }

// Reload sends SIGHUP, and waits for the log to say something.
func (p *Process) Reload(ctx context.Context, says string) error {
	return p.await(ctx, says, func() error { return p.Signal(syscall.SIGHUP) })
}

// Kill is kill -9. It fails if the process had ended by itself.
func (p *Process) Kill() error { return p.end(syscall.SIGKILL) }

// Stop is SIGTERM. It fails unless the process lived until then, and ends well.
func (p *Process) Stop() error { return p.end(syscall.SIGTERM) }

func (p *Process) end(signal syscall.Signal) error {
	command := p.running
	if p.running = nil; command == nil {
		return nil
	}
	hung := time.AfterFunc(patience, func() { _ = command.Process.Kill() })
	defer hung.Stop()
	err := command.Process.Signal(signal)
	<-p.exited
	if err != nil || signal == syscall.SIGTERM && !command.ProcessState.Success() {
		return p.Explain(errors.Join(fmt.Errorf("ended with %s", command.ProcessState), err))
	}
	return nil
}

// Explain adds the name and the end of the log to an error.
func (p *Process) Explain(err error) error {
	log, _ := os.ReadFile(p.LogPath())
	return fmt.Errorf("%s: %w\n%s", p.Name, err, log[max(0, len(log)-2000):])
}
