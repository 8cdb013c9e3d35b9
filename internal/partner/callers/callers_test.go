package callers_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/partner/callers"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

// telling answers with who is calling, and the credentials that are left in the request.
var telling = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
	_, _ = fmt.Fprint(w, callers.From(r.Context()).Name, r.Header["Authorization"], r.Header[callers.Header])
})

func TestATokenNamesItsCallerAndGoesNoFurther(t *testing.T) {
	list := callers.List{{Name: "root", UID: new(uint32(0))}, {Name: "ann", Token: "a"}, {Name: "bob", Token: "b"}}
	for _, c := range []struct {
		own, authorization []string
		want               string
	}{
		{nil, nil, "[] []"},
		{nil, []string{"bearer  a"}, "ann[] []"},
		{nil, []string{"Bearer ab"}, "[Bearer ab] []"},
		{nil, []string{"Bearer "}, "[Bearer ] []"},
		{nil, []string{"Basic a"}, "[Basic a] []"},
		{[]string{"b"}, []string{"Bearer user"}, "bob[Bearer user] []"},
		{[]string{"b"}, []string{"Bearer user", "Bearer a"}, "bob[Bearer user] []"},
		{[]string{"wrong"}, []string{"Bearer a"}, "[] []"},
		{[]string{""}, nil, "[] []"},
		{[]string{"a", "b"}, nil, "[] []"},
	} {
		request, answer := httptest.NewRequest("GET", "/", nil), httptest.NewRecorder()
		request.Header = http.Header{callers.Header: c.own, "Authorization": c.authorization}
		if list.Identify(telling).ServeHTTP(answer, request); answer.Body.String() != c.want {
			t.Errorf("%+v: got %s", c, answer.Body)
		}
	}
}

// inShortFolder keeps a socket's path within its limit.
func inShortFolder(t *testing.T) (socket string) {
	if !callers.KnowsPeers {
		t.Skip("this system does not tell a socket's peer")
	}
	t.Chdir(t.TempDir())
	return "adapter.sock"
}

func TestTheKernelNamesASocketsCaller(t *testing.T) {
	socket, us := inShortFolder(t), uint32(os.Getuid())
	other := &callers.Caller{Name: "other", UID: new(us + 1)}
	for want, list := range map[string]callers.List{"us[] []": {other, {Name: "us", UID: &us}}, "[] []": {other}} {
		server := &httptest.Server{Listener: testkit.Must(list.Listen(socket)), Config: &http.Server{Handler: list.Identify(telling), ConnContext: callers.NotePeer}}
		server.Start()
		client := http.Client{Transport: &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return net.Dial("unix", socket) }}}
		response := testkit.Must(client.Get("http://localhost/"))
		if got := string(testkit.Must(io.ReadAll(response.Body))); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
		_ = response.Body.Close()
		server.Close()
	}
}

func TestOnlyADeadSocketIsReplaced(t *testing.T) {
	socket := inShortFolder(t)
	mode := func() os.FileMode { return testkit.Must(os.Stat(socket)).Mode().Perm() }
	first := testkit.Must(callers.List{}.Listen(socket)).(*net.UnixListener)
	if _, err := (callers.List{}).Listen(socket); err == nil || mode() != 0o600 {
		t.Errorf("a live one: got %v, mode %v", err, mode())
	}
	first.SetUnlinkOnClose(false)
	_ = first.Close()
	second := testkit.Must(callers.List{{Name: "ann", Token: "a"}}.Listen(socket))
	if mode() != 0o666 {
		t.Errorf("with callers, the mode is %v", mode())
	}
	_ = second.Close()

	_ = testkit.Must(os.Create(socket)).Close()
	if _, err := (callers.List{}).Listen(socket); err == nil {
		t.Error("a file was replaced")
	}
}
