package partner

import (
	"crypto/rand"
	_ "embed" // for the template
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/goccy/go-yaml"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/files/textfile"
	"github.com/qifeng-gateway/qifeng/internal/partner/onboarding"
)

//go:embed adapter.yaml
var adapterOutline []byte

const tokenFile = "agent.token"

// An Acceptance is the flags of "qifeng partner accept".
type Acceptance struct {
	Dir, Reply, Listen string
	Expect             *string
}

// An installation is a reply on its way into the partner's folder. No name of a file comes from the reply.
type installation struct {
	*Acceptance
	reply   *onboarding.Reply
	request *onboarding.Request
	set     string   // the folder of the keys that it answers
	later   []string // those of newer keys
	written []string
}

// Run writes the adapter's config from the bank's first reply. From a later one, it switches that config to the new keys.
func (a *Acceptance) Run() error {
	reply, err := onboarding.ReadReply(a.Reply)
	if err != nil {
		return err
	}
	fmt.Println("Reply fingerprint:", reply.Fingerprint)
	if err := reply.Fingerprint.Expect(a.Expect); err != nil {
		return err
	}
	in := &installation{Acceptance: a, reply: reply}
	if err := in.findRequest(); err != nil {
		return err
	}
	configPath, install, next := in.path(adapterFile), in.first, fmt.Sprintf("Start the adapter. Agents send the token in %s as their bearer token.", in.path(tokenFile))
	if exists(configPath) {
		install, next = in.switchKeys, "Reload each adapter. Then tell the bank, which retires the old keys."
	}
	if err := in.save(install); err != nil {
		return fmt.Errorf("nothing was changed: %w", err)
	}
	fmt.Printf("Wrote %s, for %s. Trust it only if the bank reads you the same fingerprint.\n%s\n", configPath, reply.Gateway, next)
	if reply.PublicOnly {
		fmt.Println("The bank has your keys on record as in software, and serves you only calls that are classed A1 and L1.")
	}
	return nil
}

func (in *installation) path(name string) string { return filepath.Join(in.Dir, name) }

func (in *installation) findRequest() error {
	sets, _ := keySets(in.Dir)
	for i, set := range sets {
		if request, err := onboarding.ReadRequest(in.path(path.Join(set, requestFile))); err == nil && request.Fingerprint == in.reply.Request {
			in.request, in.set, in.later = request, set, sets[i+1:]
			return in.checkCertificate()
		}
	}
	return fmt.Errorf("%s answers a request that was not made in %s; it may be meant for another partner, or another folder", in.Reply, in.Dir)
}

func (in *installation) checkCertificate() error {
	key, protocol := in.request.TLSKey, "TLS"
	if in.reply.TLCP && in.request.TLCP == nil {
		return fmt.Errorf("%s is for TLCP, and the request was not; ask the bank for another", in.Reply)
	} else if in.reply.TLCP {
		key, protocol = in.request.TLCP.SigningKey, "TLCP"
	}
	if in.reply.Certificate != nil && (len(in.reply.Certificate) == 0 || !in.reply.Certificate.IsFor(key)) {
		return fmt.Errorf("the certificate in %s is not for your %s key; ask the bank for another", in.Reply, protocol)
	}
	return nil
}

// save writes the config last, and only if it loads. Otherwise it takes away the files that were written for it.
func (in *installation) save(install func(entries *config.Draft) (*config.Draft, error)) (err error) {
	defer func() {
		for _, file := range in.written {
			if err != nil {
				err = errors.Join(err, os.Remove(file))
			}
		}
	}()
	entries, err := config.OpenDraft(in.path(path.Join(in.set, entriesFile)))
	if err != nil {
		return err
	}
	draft, err := install(entries)
	if err != nil {
		return err
	}
	if _, err := draft.Adapter(); err != nil {
		return err
	}
	return draft.Save()
}

// write makes a file unless it is there, as after an interrupted run.
func (in *installation) write(name string, content []byte, mode os.FileMode) error {
	if exists(in.path(name)) {
		return nil
	}
	err := textfile.Create(in.path(name), content, mode)
	if err == nil {
		in.written = append(in.written, in.path(name))
	}
	return err
}

// keep writes a file of the reply, under a name that no other reply's has, and gives that name to a key of the config.
func (in *installation) keep(draft *config.Draft, at config.Path, name string, content []byte) error {
	name = path.Join(in.set, fmt.Sprintf("%.9s.%s", in.reply.Fingerprint, name))
	draft.Set(at, name)
	return in.write(name, content, 0o644)
}

func (in *installation) first(entries *config.Draft) (*config.Draft, error) {
	draft, err := config.NewDraft(in.path(adapterFile), adapterOutline)
	if err != nil {
		return nil, err
	}
	set := func(key string, value any) { draft.Set(config.Path{key}, value) }
	set("listen", in.Listen)
	set("gateway", in.reply.Gateway)
	set("app_id", in.request.App)
	set("signing_key", entries.Get(config.Path{"signing_key"}))
	set("decryption_key", entries.Get(config.Path{"decryption_key"}))
	set("require_encryption", in.reply.Encrypts)
	var routes []yaml.MapSlice
	for _, route := range in.reply.Routes {
		routes = append(routes, config.Section("path", route.Path, "kind", route.Kind, "root_card", route.RootCard))
	}
	set("routes", routes)
	for i, key := range in.reply.BankKeys {
		entry := config.Path{"bank_keys", i}
		draft.Insert(entry, config.Section("public_key", "-", "not_before", instant(key.NotBefore), "not_after", instant(key.NotAfter)))
		err = errors.Join(err, in.keep(draft, entry.To("public_key"), fmt.Sprintf("bank-%d.pub.pem", i+1), key.Key.PEM()))
	}
	if len(in.reply.ServerCA) > 0 {
		section := map[bool]string{false: "tls", true: "tlcp"}[in.reply.TLCP]
		err = errors.Join(err, in.keep(draft, config.Path{section, "ca"}, "bank-ca.pem", in.reply.ServerCA.PEM()))
	}
	if strings.HasPrefix(in.reply.Gateway, "http:") { // a development set-up, and refused unless it is on loopback
		set("dev", true)
	}
	return draft, errors.Join(err, in.useCertificate(draft, entries), in.write(tokenFile, []byte(rand.Text()+rand.Text()+"\n"), 0o600))
}

func instant(at time.Time) string {
	if at.IsZero() {
		return ""
	}
	return at.Format(time.RFC3339Nano)
}

func (in *installation) useCertificate(draft, entries *config.Draft) error {
	if in.reply.Certificate == nil {
		return nil
	} else if in.reply.TLCP {
		return in.useTLCPPair(draft, entries)
	}
	err := in.keep(draft, config.Path{"tls", "certificate"}, "tls.pem", in.reply.Certificate.PEM())
	draft.Set(config.Path{"tls", "private_key"}, path.Join(in.set, tlsKeyFile))
	return err
}

// switchKeys changes only the partner's own keys, so a later reply cannot change whom the adapter trusts.
// The old decryption keys stay, since the bank goes on using them until it is told.
func (in *installation) switchKeys(entries *config.Draft) (*config.Draft, error) {
	draft, err := config.OpenDraft(in.path(adapterFile))
	if err != nil {
		return nil, err
	}
	cfg, err := draft.Adapter()
	if err != nil {
		return nil, err
	}
	inUse := func(set string) bool {
		request, err := onboarding.ReadRequest(in.path(path.Join(set, requestFile)))
		return err == nil && request.SigningKey.ID() == cfg.SigningKey.Public.ID()
	}
	switch {
	case inUse(in.set) || slices.ContainsFunc(in.later, inUse):
		return nil, fmt.Errorf("%s has the keys of this reply already, or newer ones", in.path(adapterFile))
	case in.reply.Certificate != nil && in.reply.TLCP != (cfg.TLCP != nil):
		return nil, fmt.Errorf(`a rotation cannot change %s between TLS and TLCP; begin a new folder with "qifeng partner init"`, in.path(adapterFile))
	case cfg.AppID != in.request.App:
		return nil, fmt.Errorf("the reply is for the app %s, and %s is for %s", in.request.App, in.path(adapterFile), cfg.AppID)
	}
	decryption := config.Path{"decryption_key"}
	if only, single := draft.Get(decryption).(yaml.MapSlice); single {
		draft.Set(decryption, []any{only})
	}
	draft.Insert(decryption.To(0), entries.Get(decryption))
	draft.Set(config.Path{"signing_key"}, entries.Get(config.Path{"signing_key"}))
	return draft, in.useCertificate(draft, entries)
}
