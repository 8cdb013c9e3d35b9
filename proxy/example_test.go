package proxy_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/dev/devsetup"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/proxy"
)

func ExampleServe() {
	dir, address := initialise()
	defer func() { _ = os.RemoveAll(dir) }()

	ctx, stop := context.WithCancel(context.Background())
	stopped := make(chan error, 1)
	go func() {
		defer stop()
		stopped <- proxy.Serve(ctx, filepath.Join(dir, "gateway.yaml"), proxy.Options{Logger: slog.New(slog.DiscardHandler)})
	}()

	for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) { // until it listens
		if response, err := http.Get("http://" + address + "/http/rates"); err == nil {
			fmt.Println("an unsigned request gets", response.Status)
			_ = response.Body.Close()
			stop()
		}
	}
	fmt.Println(<-stopped)
	// Output:
	// an unsigned request gets 400 Bad Request
	// <nil>
}

// upstream answers every call with 200.
var upstream = httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))

// initialise does what "qifeng init" does.
func initialise() (dir, address string) {
	dir, err := os.MkdirTemp("", "qifeng")
	if address = testkit.FreeAddress(); err == nil {
		err = devsetup.Write(dir, devsetup.Options{Upstream: upstream.URL, Listen: address, AdapterListen: "127.0.0.1:0"})
	}
	if err != nil {
		log.Fatal(err)
	}
	return dir, address
}
