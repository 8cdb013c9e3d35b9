package register

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/config/settings"
	"github.com/qifeng-gateway/qifeng/internal/ops/console"
)

// A summary is what the config says of an app.
type summary struct {
	ID         string    `json:"id"`
	KeyStorage string    `json:"key_storage"`
	PublicOnly bool      `json:"public_only"`
	Tenants    []string  `json:"tenants,omitempty"`
	Issuer     string    `json:"issuer,omitempty"`
	Services   []grant   `json:"services,omitempty"`
	Keys       []heldKey `json:"keys,omitempty"`
}

type grant struct {
	Subject    string    `json:"subject"`
	Operations []string  `json:"operations"`
	Accounts   []string  `json:"accounts,omitempty"`
	NotAfter   time.Time `json:"not_after,omitzero"`
}

type heldKey struct {
	Use       string    `json:"use"`
	ID        string    `json:"id"`
	Holder    string    `json:"holder,omitempty"`
	NotBefore time.Time `json:"not_before,omitzero"`
	NotAfter  time.Time `json:"not_after,omitzero"`
}

// load also takes a config with problems, as one has while it is being set up.
func load(configPath string) (*config.Gateway, error) {
	g, err := config.LoadGateway(configPath)
	if g == nil {
		return nil, err
	} else if err != nil {
		fmt.Fprintln(os.Stderr, `The config has problems, so this may be incomplete. "qifeng check" names them.`)
	}
	return g, nil
}

func summarise(g *config.Gateway, id string) summary {
	app, partner := g.Apps[id], g.Partners[id]
	s := summary{ID: id, KeyStorage: cmp.Or(string(partner.KeyStorage), "unrecorded"), PublicOnly: partner.PublicOnly(), Tenants: partner.Tenants, Issuer: partner.IssuerName}
	hold := func(use, holder string, key envelope.TrustedKey) {
		s.Keys = append(s.Keys, heldKey{use, key.Key.ID().String(), holder, key.NotBefore, key.NotAfter})
	}
	for _, key := range app.SigningKeys {
		hold("signing", cmp.Or(partner.Services[key.Key.ID()], new(settings.Service)).Caller.Subject, key)
	}
	bySubject := func(a, b *settings.Service) int { return strings.Compare(a.Caller.Subject, b.Caller.Subject) }
	for _, service := range slices.Compact(slices.SortedFunc(maps.Values(partner.Services), bySubject)) { // which has one for each key
		s.Services = append(s.Services, grantOf(service))
	}
	for _, key := range app.EncryptionKeys {
		hold("encryption", "", key)
	}
	for _, pin := range partner.Certificates {
		s.Keys = append(s.Keys, heldKey{Use: "certificate", ID: cmp.Or(pin.Thumbprint, pin.Subject), NotAfter: g.CertificateEnd(pin)})
	}
	return s
}

func grantOf(service *settings.Service) grant {
	g := grant{Subject: service.Caller.Subject, Accounts: service.Caller.Accounts, NotAfter: service.NotAfter}
	for _, permit := range service.Operations {
		g.Operations = append(g.Operations, strings.TrimSuffix(strings.TrimSuffix(strings.Join(permit[:], " "), " *"), " *"))
	}
	return g
}

func (s summary) reach() string {
	if s.PublicOnly {
		return "A1, L1 only"
	}
	return "as granted"
}

// List prints a line for each app.
func List(configPath string, asJSON bool) error {
	g, err := load(configPath)
	if err != nil {
		return err
	}
	var all []summary
	for _, id := range slices.Sorted(maps.Keys(g.Apps)) {
		all = append(all, summarise(g, id))
	}
	if asJSON {
		return console.JSONLines(all)
	}
	table := console.NewTable("APP", "KEYS", "REACH", "CALLERS", "FIRST GRANT ENDS")
	for _, s := range all {
		var callers []string
		var end time.Time
		if s.Issuer != "" {
			callers = append(callers, "users of "+s.Issuer)
		}
		for _, service := range s.Services {
			if callers = append(callers, service.Subject); end.IsZero() || !service.NotAfter.IsZero() && service.NotAfter.Before(end) {
				end = service.NotAfter
			}
		}
		table.Row(s.ID, s.KeyStorage, s.reach(), strings.Join(callers, ", "), console.Time(end))
	}
	return table.Flush()
}

// Show prints an app's terms, grants and keys.
func Show(configPath, id string, asJSON bool) error {
	g, err := load(configPath)
	if err != nil {
		return err
	} else if g.Apps[id] == nil {
		return unknownApp(id)
	}
	s := summarise(g, id)
	if asJSON {
		return console.JSONLine(s)
	}
	table := console.NewTable("app", s.ID)
	table.Row("keys", s.KeyStorage)
	table.Row("reach", s.reach())
	table.Row("tenants", cmp.Or(strings.Join(s.Tenants, ", "), "-"))
	table.Row("issuer", cmp.Or(s.Issuer, "-"))
	for _, service := range s.Services {
		table.Row(service.Subject, fmt.Sprintf("operations %q, accounts %q, until %s", service.Operations, service.Accounts, console.Time(service.NotAfter)))
	}
	table.Row()
	table.Row("USE", "ID", "HOLDER", "FROM", "UNTIL")
	for _, key := range s.Keys {
		table.Row(key.Use, key.ID, cmp.Or(key.Holder, "-"), console.Time(key.NotBefore), console.Time(key.NotAfter))
	}
	return table.Flush()
}
