package admit

import (
	"bytes"
	"context"
	"embed"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"text/template"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/dev/deployment"
	"github.com/qifeng-gateway/qifeng/internal/dev/devsetup"
	"github.com/qifeng-gateway/qifeng/internal/dev/sampleissuer"
	"github.com/qifeng-gateway/qifeng/internal/files/keyfile"
)

//go:embed setup report.html
var files embed.FS

var setupTemplates = template.Must(template.ParseFS(files, "setup/*.tmpl"))

// These apps play a part in the cases of others. Only the last is of another tenant.
const probeApp, terminalApp, foreignApp = "probe", "terminal", "foreigner"

// A stage is the deployment, with the sample bank and the sample issuer, which run in this process.
type stage struct {
	*deployment.Deployment
	channel   channel
	services  services
	bank      *bank
	issuer    *sampleissuer.Issuer
	bankKey   envelope.TrustedKey
	transport *http.Transport
	servers   []*httptest.Server
	keys      map[string]keyfile.Key // of the apps, as "APP/agent"
}

func newStage(v variant, trials []*trial) (_ *stage, err error) {
	s := &stage{keys: map[string]keyfile.Key{}, transport: &http.Transport{DisableCompression: true, DisableKeepAlives: true, ExpectContinueTimeout: caseTimeout}}
	if s.Deployment, err = deployment.New(v.Command, v.Dir, v.Embedded != ""); err != nil {
		return nil, err
	}
	if s.bankKey.Key, err = keyfile.Public(s.Path("bank/sign.pub.pem")); err != nil {
		return nil, err
	}
	issuer, bank := httptest.NewUnstartedServer(nil), httptest.NewUnstartedServer(nil)
	s.servers, s.issuer = []*httptest.Server{issuer, bank}, sampleissuer.New("http://"+issuer.Listener.Addr().String(), s.Front)
	s.bank, err = newBank(bank.Listener.Addr().String(), s.Path(devsetup.ContextKeyFile))
	issuer.Config.Handler, bank.Config.Handler = s.issuer, s.bank
	issuer.Start()
	bank.Start()
	if err := errors.Join(err, s.configure(issuer.URL, bank.URL, trials, v.LaxPolicy)); err != nil {
		s.closeServers()
		return nil, err
	}
	return s, nil
}

// Stop ends the channel's gateway in good order too, so that it seals its audit log.
func (s *stage) Stop() error { return errors.Join(s.channel.Stop(), s.Deployment.Stop()) }

func (s *stage) closeServers() {
	for _, server := range s.servers {
		_ = server.Config.Close() // its own Close would wait for the calls that a case has left open
	}
}

// configure gives each case an app of its own, so that none meets another's revocations, limits or records.
func (s *stage) configure(issuer, bank string, trials []*trial, laxPolicy bool) error {
	var apps []map[string]string
	for _, t := range append([]*trial{{app: probeApp}, {app: terminalApp}, {app: foreignApp}}, trials...) {
		apps = append(apps, map[string]string{"App": t.app, "Limits": t.limits})
		for _, stem := range []string{t.app + "/users", t.app + "/agent", t.app + "/enc"} {
			err := keyfile.Generate(s.Path(stem))
			if err == nil {
				s.keys[stem], err = keyfile.Any(s.Path(stem+".key.pem"), "")
			}
			if err != nil {
				return err
			}
		}
	}
	values := map[string]any{"Issuer": issuer, "Bank": bank, "Front": s.Front, "Cases": apps}
	settings, err := render("settings.yaml.tmpl", values)
	if s.Settings = string(settings); slices.ContainsFunc(trials, func(t *trial) bool { return t.ofServices }) {
		err = errors.Join(err, s.configureServices(apps))
	}
	if laxPolicy {
		err = errors.Join(err, s.install("lax.cedar", "policy.cedar"))
	}
	return errors.Join(err, s.install("lending.yaml", "lending.yaml"), s.install("fx.yaml", "fx.yaml"), s.Configure(), s.configureChannel(values, trials))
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
