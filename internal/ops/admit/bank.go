package admit

import (
	"context"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/qifeng-gateway/qifeng/internal/dev/samplebank"
	"github.com/qifeng-gateway/qifeng/internal/ops/demo"
	"github.com/qifeng-gateway/qifeng/proxy/behind"
)

// A bank is the sample bank and the desk, open only to what the gateway vouches for. It notes who comes.
type bank struct {
	*desk
	url     string
	guarded http.Handler

	mu     sync.Mutex
	visits []string
	latest http.Header // of a call that was let in for a caller
}

func newBank(address, contextKeyFile string) (*bank, error) {
	guard, err := demo.Guard(address, contextKeyFile)
	if err != nil {
		return nil, err
	}
	b, mux := &bank{url: "http://" + address}, http.NewServeMux()
	mux.Handle("/", samplebank.Handler(b.url))
	b.desk = newDesk(mux)
	b.guarded = guard(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		*r.Context().Value(admittedKey{}).(*bool) = true
		b.noteAdmitted(r)
		mux.ServeHTTP(w, r)
	}))
	return b, nil
}

type admittedKey struct{}

func (b *bank) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var admitted bool
	if b.guarded.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), admittedKey{}, &admitted))); !admitted {
		b.note(describeCall(r) + ", turned away")
	}
}

func (b *bank) note(visit string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.visits = append(b.visits, visit)
}

// noteAdmitted leaves out the gateways' own polling and following, which go by timers.
func (b *bank) noteAdmitted(r *http.Request) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch caller := behind.From(r.Context()); {
	case !caller.ByGateway:
		visit := describeCall(r) + " for " + caller.Subject
		if r.Header.Get("Authorization") != "" || r.Header.Get("DPoP") != "" {
			visit += ", with the caller's credentials"
		}
		b.visits, b.latest = append(b.visits, visit), r.Header.Clone()
	case strings.HasSuffix(r.URL.Path, ":cancel"):
		b.visits = append(b.visits, describeCall(r)+" by the gateway")
	}
}

var taskID = regexp.MustCompile(`/tasks/[^:]+`)

func describeCall(r *http.Request) string {
	if method := r.Header.Get("Mcp-Method"); method != "" {
		return strings.TrimSpace(method + " " + r.Header.Get("Mcp-Name"))
	}
	return r.Method + " " + taskID.ReplaceAllString(r.URL.Path, "/tasks/ID")
}

func (b *bank) seen() (visits []string, latest http.Header) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.visits), b.latest
}
