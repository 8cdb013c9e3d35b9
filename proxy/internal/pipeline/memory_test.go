package pipeline_test

import (
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

// Of 32 MiB, calls share 28. One app's new work gets 21 of those, and its work under way 24.5.
func startInLittleMemory(t *testing.T, upstream http.HandlerFunc) agent {
	t.Parallel()
	a := agent{gateway: start(t, upstream, testbed.Options{Config: func(c *config.Gateway) {
		addApp(c, "rival")
		c.Limits.Memory = 32 << 20
	}})}
	t.Cleanup(a.Upstream.CloseClientConnections)
	return a
}

// offerUpload returns the gateway's first word on a request whose body has yet to be sent.
func (g gateway) offerUpload(body string) (*testbed.Request, *testbed.Conn, *http.Response) {
	request, conn := g.sign("POST", "/http/upload", body), g.dial()
	return request, conn, conn.Send(request.Head("Expect: 100-continue", fmt.Sprint("Content-Length: ", len(body))))
}

func TestUploadsPastTheMemoryAreRefusedUnderSeal(t *testing.T) {
	var calls atomic.Int64
	a := startInLittleMemory(t, func(http.ResponseWriter, *http.Request) { calls.Add(1) })
	body := strings.Repeat("x", 1<<20)
	var slow []*testbed.Conn
	for range 6 {
		_, conn, response := a.offerUpload(body)
		if slow = append(slow, conn); response.StatusCode != http.StatusContinue {
			t.Fatalf("upload %d got %s", len(slow), response.Status)
		}
	}

	refused, _, response := a.offerUpload(body)
	if head, text := a.verify(refused, response); head.Status != 503 || head.Headers["retry-after"] != "1" || !strings.Contains(text, "no memory left") {
		t.Errorf("one more got %+v %s", head, text)
	}
	chunked := a.sign("POST", "/http/upload", body)
	wire := chunked.Head("Transfer-Encoding: chunked") + fmt.Sprintf("%x\r\n%s\r\n0\r\n\r\n", len(body), body)
	if head, _ := a.verify(chunked, a.dial().Send(wire)); head.Status != 503 || calls.Load() != 0 {
		t.Errorf("one in chunks got %+v, and the upstream %d calls", head, calls.Load())
	}
	if head, _ := a.rival().call("POST", "/http/upload", body); head.Status != 200 {
		t.Errorf("another app got %+v", head)
	}

	for _, conn := range slow {
		_ = conn.Close()
	}
	testkit.Eventually(t, "room for the largest request", func() bool {
		head, _ := a.call("POST", "/http/upload", strings.Repeat(body, 4))
		return head.Status == 200
	})
	if again := a.dial().Send(refused.Wire()); again.Header.Get(envelope.HeaderError) != string(envelope.Replayed) {
		t.Errorf("the request that was refused under seal later got %s", again.Status)
	}
}

func TestAnswersWaitForMemoryOrFailClearly(t *testing.T) {
	a := startInLittleMemory(t, func(w http.ResponseWriter, r *http.Request) {
		size, _ := strconv.Atoi(r.FormValue("MiB"))
		switch r.URL.Path {
		case "/http/event":
			_ = send(w, "data: "+strings.Repeat("x", size<<20)+"\n\n")
			return
		case "/http/sized":
			w.Header().Set("Content-Length", strconv.Itoa(size<<20))
		}
		_, _ = w.Write(make([]byte, size<<20))
	})
	for _, target := range []string{"/http/sized?MiB=9", "/http/chunked?MiB=9"} {
		if head, text := a.call("GET", target, ""); head.Status != 502 || !strings.Contains(text, "no memory left") {
			t.Errorf("%s got %d %.200s", target, head.Status, text)
		}
	}
	if _, ending := a.open("GET", "/http/event?MiB=5", "").rest(); ending != "unavailable" {
		t.Errorf("an event that cannot fit ended the stream %s", ending)
	}
	if events, ending := a.open("GET", "/http/event?MiB=3", "").rest(); len(events) < 3<<20 || ending != "complete" {
		t.Errorf("one that can gave %d bytes, and %s", len(events), ending)
	}

	// The first keeps its memory while it is unread, so the second has to wait.
	first, second, conn := a.sign("GET", "/http/sized?MiB=6", ""), a.sign("GET", "/http/sized?MiB=6", ""), a.dial()
	unread := a.dial().Send(first.Wire())
	answered := make(chan *http.Response)
	go func() { answered <- conn.Send(second.Wire()) }()
	select {
	case early := <-answered:
		t.Fatalf("the second got %s without waiting", early.Status)
	case <-time.After(300 * time.Millisecond):
	}
	a.verify(first, unread)
	if head, text := a.verify(second, <-answered); head.Status != 200 || len(text) != 6<<20 {
		t.Errorf("the second got %d, and %d bytes", head.Status, len(text))
	}
}

func TestReadersThatHaveStoppedMakeWay(t *testing.T) {
	var gushing atomic.Int64
	burst := strings.Repeat("data: "+strings.Repeat("x", 1000)+"\n\n", 64)
	a := startInLittleMemory(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/http/short" {
			_ = send(w, burst)
			return
		}
		gushing.Add(1)
		defer gushing.Add(-1)
		for err := error(nil); err == nil; {
			err = send(w, burst)
		}
	})
	const readers = 48
	var opened int64
	conns := make([]*testbed.Conn, readers)
	for i := range conns {
		conns[i] = a.dial()
		testkit.Must(io.WriteString(conns[i], a.sign("GET", "/http/gush", "").Wire()))
	}
	for _, conn := range conns {
		if testkit.Must(http.ReadResponse(conn.Reader, nil)).StatusCode == http.StatusOK {
			opened++
		}
	}
	// Each that stays holds over 768 KiB, and the write timeout is far off.
	testkit.Eventually(t, "the readers beyond the memory to be cut", func() bool { return gushing.Load() <= min(opened, 32) })
	if events, ending := a.rival().open("GET", "/http/short", "").rest(); events != burst || ending != "complete" {
		t.Errorf("another app got %d bytes, and %s", len(events), ending)
	}
	if gushing.Load() == 0 {
		t.Error("no reader was left its write timeout")
	}
}
