package status

import (
	"crypto/sha256"
	"crypto/subtle"
	"crypto/tls"
	"embed"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/net/netutil"

	"github.com/qifeng-gateway/qifeng/internal/config"
)

const maxConnections = 256

//go:embed page/index.html page/status.css page/status.js
var files embed.FS

// Serve listens at once, and serves until stop is called. More are further handlers behind the token, by their patterns.
func Serve(settings func() *config.Admin, m *Monitor, more map[string]http.Handler, log *slog.Logger) (stop func(), err error) {
	plain, err := net.Listen("tcp", settings().Listen)
	if err != nil {
		return nil, fmt.Errorf("admin.listen: %w", err)
	}
	server := &http.Server{
		Handler: handler(settings, m, more), ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelDebug),
		ReadTimeout: 10 * time.Second, WriteTimeout: longestProfile + 10*time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 32 << 10,
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		_ = server.Serve(adminListener{netutil.LimitListener(plain, maxConnections), settings}) // it outlasts every error but Close
	}()
	scheme := "https"
	if settings().TLS == nil {
		scheme = "http"
	}
	log.Info("the status page and metrics are served", "url", scheme+"://"+plain.Addr().String()+"/")
	return func() {
		_ = server.Close()
		<-done
	}, nil
}

type adminListener struct {
	net.Listener
	settings func() *config.Admin
}

func (l adminListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if config := l.settings().TLS; err == nil && config != nil {
		conn = tls.Server(conn, config)
	}
	return conn, err
}

func handler(settings func() *config.Admin, m *Monitor, more map[string]http.Handler) http.Handler {
	page, _ := fs.Sub(files, "page")
	private := http.NewServeMux()
	private.Handle("GET /", http.FileServerFS(page))
	for pattern, handler := range more {
		private.Handle(pattern, handler)
	}
	private.Handle("GET /metrics", promhttp.HandlerFor(m.Metrics(), promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError}))
	private.HandleFunc("GET /status.json", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.MarshalWrite(w, m.Status(), jsontext.AllowInvalidUTF8(true))
	})
	private.HandleFunc("GET /debug/pprof/{name}", func(w http.ResponseWriter, r *http.Request) {
		if settings().Profiles {
			serveProfile(w, r)
		} else {
			http.Error(w, "profiles are off: set admin.pprof to true, and reload", http.StatusNotFound)
		}
	})

	public := http.NewServeMux()
	public.HandleFunc("GET /livez", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "ok") })
	public.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) { serveReadiness(w, m.Health()) })
	public.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		if shows(r, settings().Token) {
			private.ServeHTTP(w, r)
			return
		}
		w.Header().Set("WWW-Authenticate", `Basic realm="Qifeng"`)
		http.Error(w, "the admin token is needed, as a bearer token or as any user's password", http.StatusUnauthorized)
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; frame-ancestors 'none'")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		public.ServeHTTP(w, r)
	})
}

func shows(r *http.Request, token string) bool {
	_, shown, _ := r.BasicAuth()
	if scheme, bearer, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		shown = bearer
	}
	got, want := sha256.Sum256([]byte(shown)), sha256.Sum256([]byte(token))
	return shown != "" && subtle.ConstantTimeCompare(got[:], want[:]) == 1
}

// serveReadiness needs no token, and so names no cause.
func serveReadiness(w http.ResponseWriter, health []Health) {
	if slices.ContainsFunc(health, func(h Health) bool { return h.Error != "" }) {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	for _, h := range health {
		verdict := "ok"
		if h.Error != "" {
			verdict = "failing"
		}
		_, _ = fmt.Fprintln(w, h.Name, verdict)
	}
}
