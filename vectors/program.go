package vectors

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/qifeng-gateway/qifeng/vectors/internal/format"
)

const maxAnswer = 128 << 20

// Variables, so that tests need not wait.
var answerTimeout, exitTimeout = 2 * time.Minute, 5 * time.Second

// A program is someone's implementation, at the other end of two pipes.
type program struct {
	cmd     *exec.Cmd
	stdin   io.WriteCloser
	stdout  io.Closer
	answers *bufio.Scanner
}

func startProgram(ctx context.Context, command string) (*program, error) {
	cmd := exec.CommandContext(ctx, "sh", "-c", command)
	if runtime.GOOS == "windows" {
		cmd = exec.CommandContext(ctx, "cmd", "/C", command)
	}
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return nil, err
	}
	p := &program{cmd: cmd, stdin: stdin, stdout: stdout, answers: bufio.NewScanner(stdout)}
	p.answers.Buffer(nil, maxAnswer)
	cmd.Stderr, cmd.Cancel = os.Stderr, p.kill
	return p, cmd.Start()
}

// kill also closes the pipes, which the shell's children may still hold.
func (p *program) kill() error {
	_, _ = p.stdin.Close(), p.stdout.Close()
	return p.cmd.Process.Kill()
}

func (p *program) ask(q format.Question) (got format.Answer, err error) {
	timer := time.AfterFunc(answerTimeout, func() { _ = p.kill() })
	// A program that has gone is noticed by its silence. Writing aside lets one that talks out of turn be heard.
	written := make(chan struct{})
	go func() {
		_, _ = io.WriteString(p.stdin, encode(q)+"\n")
		close(written)
	}()
	if !p.answers.Scan() {
		err = fmt.Errorf("the program gave no answer: %w", cmp.Or(p.answers.Err(), errors.New("its output ended")))
	} else if err = json.Unmarshal(p.answers.Bytes(), &got); err != nil {
		err = fmt.Errorf("the program wrote %.200q, which is not an answer; logs belong on standard error: %w", p.answers.Bytes(), err)
	} else {
		<-written
	}
	if !timer.Stop() {
		err = fmt.Errorf("the program gave no answer within %s; it must flush each line", answerTimeout)
	}
	return got, err
}

// stop ends the program's input, and requires a clean exit.
func (p *program) stop() error {
	_ = p.stdin.Close()
	timer := time.AfterFunc(exitTimeout, func() { _ = p.kill() })
	err := p.cmd.Wait()
	if !timer.Stop() {
		return fmt.Errorf("the program did not exit within %s of the end of its input", exitTimeout)
	} else if err != nil {
		return fmt.Errorf("the program ended with %w", err)
	}
	return nil
}
