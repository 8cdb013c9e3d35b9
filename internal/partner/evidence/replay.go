package evidence

import (
	"io"
	"iter"

	"github.com/qifeng-gateway/qifeng/envelope"
)

// A replay verifies a stream whose frames lie between those of others. The
// verifier pulls, so it runs as a coroutine that pauses whenever it lacks input.
type replay struct {
	unread string
	pause  func(struct{}) bool
	resume func() (struct{}, bool)
	stop   func()
	result *Result
}

func startReplay(v *envelope.Verifier, out io.Writer) *replay {
	r := new(replay)
	r.resume, r.stop = iter.Pull(func(pause func(struct{}) bool) {
		r.pause = pause
		r.result = CheckStream(v, r, out)
	})
	return r
}

func (r *replay) Read(p []byte) (int, error) {
	if r.unread == "" && !r.pause(struct{}{}) {
		return 0, io.EOF
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

func (r *replay) feed(frames string) {
	r.unread = frames
	r.resume()
}

// finish must follow a feed.
func (r *replay) finish() *Result {
	r.stop()
	return r.result
}
