package adapter

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"
)

type deadlineRecorder struct {
	*httptest.ResponseRecorder
	deadline time.Time
}

func (r *deadlineRecorder) SetWriteDeadline(t time.Time) error {
	r.deadline = t
	return nil
}

func TestEachWriteOfALongStreamHasItsTimeAndLittleMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := &deadlineRecorder{ResponseRecorder: httptest.NewRecorder()}
		out := &agentWriter{w: w, control: http.NewResponseController(w)}
		defer out.startStream()()
		for range 100 {
			out.mu.Lock()
			left := time.Until(w.deadline)
			if out.mu.Unlock(); left < writeTimeout || left > writeTimeout+keepAlive {
				t.Fatalf("a write may wait for %s", left)
			}
			time.Sleep(7 * time.Second)
		}
	})
}
