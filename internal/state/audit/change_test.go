package audit

import (
	"bytes"
	"errors"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

// A reload goes on while the disk is away, and nothing would tell of it a second time.
func TestAChangeOutlastsAFullQueue(t *testing.T) {
	b, ballast := newBank(t), make([]byte, maxQueue+1)
	b.options.wrap = func(f file) file {
		return hookedFile{f, func(size int) (int, error) {
			if size >= len(ballast) {
				return 0, errors.New("the disk is full")
			}
			return size, nil
		}, func() error { return nil }}
	}
	l := b.open()
	l.mu.Lock()
	l.queue = append(l.queue, ballast...)
	l.mu.Unlock()
	if l.Record(Change{Action: Reload}) == nil {
		t.Error("it was called durable")
	}
	l.mu.Lock()
	at := bytes.IndexByte(l.queue, 0)
	l.queue = append(l.queue[:at:at], l.queue[at+len(ballast):]...)
	l.mu.Unlock()
	testkit.Eventually(t, "the disk to be back", func() bool { return l.Failure() == nil })
	if b.succeed(l.Close()); len(b.changes()) != 1 {
		t.Errorf("the log has the changes %+v", b.changes())
	}
}
