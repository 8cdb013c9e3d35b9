package adapter

import (
	"io"
	"maps"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope/sse"
)

const (
	keepAlive    = 15 * time.Second
	writeTimeout = time.Minute // for an agent that has stopped reading
)

// ServeHTTP is the local endpoint. It signs for whoever can reach it, so it
// must listen on loopback only. It refuses a Host or Origin that is not
// loopback, as that is how a web page would reach it.
func (a *Adapter) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if origin := r.Header.Get("Origin"); !isLoopback("//"+r.Host) || origin != "" && !isLoopback(origin) || r.Header.Get("Sec-Fetch-Site") == "cross-site" {
		http.Error(w, "the adapter serves only local callers: Host and Origin must be loopback", http.StatusForbidden)
		return
	}
	if !r.ProtoAtLeast(1, 1) {
		http.Error(w, "HTTP/1.1 is needed, or a cut stream would look complete", http.StatusHTTPVersionNotSupported)
		return
	}
	request, target := *r, *r.URL
	request.URL, target.Scheme, target.Host = &target, "http", r.Host
	response, err := a.RoundTrip(&request)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	defer func() { _ = response.Body.Close() }()

	w.Header()["Content-Type"] = nil // or net/http would guess one that was not sealed
	maps.Copy(w.Header(), response.Header)
	out := &agentWriter{w: w, control: http.NewResponseController(w)}
	if response.ContentLength >= 0 {
		if r.Method != http.MethodHead {
			w.Header().Set("Content-Length", strconv.FormatInt(response.ContentLength, 10))
		}
		out.allow(writeTimeout)
		w.WriteHeader(response.StatusCode)
	} else {
		defer out.startStream()()
	}
	if _, err := io.Copy(out, response.Body); err != nil {
		panic(http.ErrAbortHandler) // a cut stream must not end cleanly
	}
}

func isLoopback(rawURL string) bool {
	u, err := url.Parse(rawURL)
	if err != nil {
		return false
	}
	ip, _ := netip.ParseAddr(u.Hostname())
	return ip.IsLoopback() || strings.EqualFold(u.Hostname(), "localhost")
}

// An agentWriter flushes each write.
type agentWriter struct {
	mu      sync.Mutex
	w       io.Writer
	control *http.ResponseController
}

func (a *agentWriter) Write(p []byte) (int, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.write(p)
}

func (a *agentWriter) write(p []byte) (int, error) {
	n, err := a.w.Write(p)
	if err != nil {
		return n, err
	}
	return n, a.control.Flush()
}

// allow sets how long from now writes may wait.
func (a *agentWriter) allow(wait time.Duration) { _ = a.control.SetWriteDeadline(time.Now().Add(wait)) }

// startStream sends the header, and then comments of our own, since the
// gateway's are unsealed and agents give up on silence. Each moves the deadline
// on, so that no event touches a timer. A write that is stuck holds them up.
func (a *agentWriter) startStream() (stop func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.allow(keepAlive + writeTimeout)
	_, _ = a.write(nil)
	var timer *time.Timer
	timer = time.AfterFunc(keepAlive, func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		if timer != nil {
			a.allow(keepAlive + writeTimeout)
			_, _ = a.write([]byte(sse.KeepAlive)) // a failure shows in the next write too
			timer.Reset(keepAlive)
		}
	})
	return func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		timer.Stop()
		timer = nil
	}
}
