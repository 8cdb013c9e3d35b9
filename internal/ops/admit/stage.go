package admit

import (
	"bytes"
	"context"
	"embed"
	"errors"
	"net"
	"net/http"
	"os"
	"path"
	"text/template"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/dev/deployment"
	"github.com/qifeng-gateway/qifeng/internal/dev/devsetup"
	"github.com/qifeng-gateway/qifeng/internal/dev/sampleissuer"
	"github.com/qifeng-gateway/qifeng/internal/files/keyfile"
)

//go:embed setup report.html
var files embed.FS

var setupTemplates = template.Must(template.ParseFS(files, "setup/*.tmpl"))

const probeApp = "probe"

// A stage is the deployment, with the sample bank and the sample issuer, which run in this process.
type stage struct {
	*deployment.Deployment
	bank      *bank
	issuer    *sampleissuer.Issuer
	bankKey   envelope.TrustedKey
	transport *http.Transport
	servers   []*http.Server
}

func newStage(v variant, trials []*trial) (_ *stage, err error) {
	s := &stage{transport: &http.Transport{DisableCompression: true, DisableKeepAlives: true, ExpectContinueTimeout: caseTimeout}}
	if s.Deployment, err = deployment.New(v.Command, v.Dir, v.Embedded != ""); err != nil {
		return nil, err
	}
	if s.bankKey.Key, err = keyfile.Public(s.Path("bank/sign.pub.pem")); err != nil {
		return nil, err
	}
	issuer, issuerErr := s.serve(func(address string) (http.Handler, error) {
		s.issuer = sampleissuer.New("http://"+address, s.Front)
		return s.issuer, nil
	})
	bank, bankErr := s.serve(func(address string) (_ http.Handler, err error) {
		s.bank, err = newBank(address, s.Path(devsetup.ContextKeyFile))
		return s.bank, err
	})
	if err := errors.Join(issuerErr, bankErr, s.configure(issuer, bank, trials, v.LaxPolicy)); err != nil {
		s.closeServers()
		return nil, err
	}
	return s, nil
}

func (s *stage) serve(handlerAt func(address string) (http.Handler, error)) (url string, err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	handler, err := handlerAt(listener.Addr().String())
	if err != nil {
		return "", errors.Join(err, listener.Close())
	}
	server := &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute}
	s.servers = append(s.servers, server)
	go func() { _ = server.Serve(listener) }() // the cases fail if it does
	return "http://" + listener.Addr().String(), nil
}

func (s *stage) closeServers() {
	for _, server := range s.servers {
		_ = server.Close()
	}
}

// configure gives each case an app of its own, so that none meets another's revocations, limits or records.
func (s *stage) configure(issuer, bank string, trials []*trial, laxPolicy bool) error {
	var apps []map[string]string
	for _, t := range append([]*trial{{app: probeApp}}, trials...) {
		apps = append(apps, map[string]string{"App": t.app, "Limits": t.limits})
		for _, key := range []string{"users", "agent", "enc"} {
			if err := keyfile.Generate(s.Path(path.Join(t.app, key))); err != nil {
				return err
			}
		}
	}
	settings, err := render("settings.yaml.tmpl", map[string]any{"Issuer": issuer, "Bank": bank, "Front": s.Front, "Cases": apps})
	if s.Settings = string(settings); laxPolicy {
		err = errors.Join(err, s.install("lax.cedar", "policy.cedar"))
	}
	return errors.Join(err, s.install("lending.yaml", "lending.yaml"), s.install("fx.yaml", "fx.yaml"), s.Configure())
}

func render(name string, values any) ([]byte, error) {
	var text bytes.Buffer
	err := setupTemplates.ExecuteTemplate(&text, name, values)
	return text.Bytes(), err
}

func (s *stage) install(name, as string) error {
	text, err := files.ReadFile("setup/" + name)
	if err != nil {
		return err
	}
	return os.WriteFile(s.Path(as), text, 0o644)
}

func (s *stage) start(ctx context.Context) error {
	if _, err := s.Run(ctx, "tools", "pin"); err != nil {
		return err
	}
	return s.Start(ctx)
}
