package partner

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/goccy/go-yaml"

	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/files/keyfile"
	"github.com/qifeng-gateway/qifeng/internal/files/textfile"
	"github.com/qifeng-gateway/qifeng/internal/live/backends"
	"github.com/qifeng-gateway/qifeng/internal/partner/onboarding"
)

// A partner's folder has its adapter's config, and a numbered folder for each set of keys that it has asked the bank to register.
const (
	adapterFile = "adapter.yaml"

	entriesFile = "keys.yaml" // what adapter.yaml is to say of the set's SM2 keys
	requestFile = "request"
	tlsKeyFile  = "tls.key.pem"
)

// keySets returns those folders, the oldest first, and the name of the next.
func keySets(dir string) (sets []string, next string) {
	entries, _ := os.ReadDir(dir) // a new folder has none
	last := 0
	for _, entry := range entries {
		var n int
		if _, err := fmt.Sscanf(entry.Name(), "keys-%d", &n); err == nil && entry.Name() == fmt.Sprint("keys-", n) {
			sets, last = append(sets, entry.Name()), max(last, n)
		}
	}
	slices.SortStableFunc(sets, func(a, b string) int { return len(a) - len(b) })
	return sets, fmt.Sprint("keys-", last+1)
}

// NewKeys is the flags of "qifeng partner init" and "qifeng partner rotate".
type NewKeys struct{ Dir, Keys, PasswordFile string }

// Init makes an app's first keys, and the request for the bank, which chooses between TLS and TLCP.
func (n *NewKeys) Init(app string, log *slog.Logger) error {
	if sets, _ := keySets(n.Dir); sets != nil || exists(filepath.Join(n.Dir, adapterFile)) {
		return fmt.Errorf(`%s has keys already, and they are never overwritten; choose another folder, or run "qifeng partner rotate"`, n.Dir)
	}
	if err := os.MkdirAll(n.Dir, 0o755); err != nil {
		return err
	}
	return n.request(&onboarding.Request{App: app, TLCP: new(onboarding.TLCPRequests)}, app+".request", log)
}

// Rotate makes the next keys, and a request that the present signing key signs too. The adapter goes on as it was.
func (n *NewKeys) Rotate(log *slog.Logger) error {
	cfg, err := config.LoadAdapter(filepath.Join(n.Dir, adapterFile))
	if err != nil {
		return err
	}
	if cfg.TLCPKeys != nil {
		return errors.New(`the TLCP keys are in devices, and this command makes them in files; send the bank new public keys and certificates, for "qifeng app rotate ID"`)
	}
	present, err := backends.OpenSigner(cfg.SigningKey, nil, hsmpool.PoolOptions{Logger: log})
	if err != nil {
		return err
	}
	defer present.Close()
	_, set := keySets(n.Dir)
	request := &onboarding.Request{App: cfg.AppID, Replaces: onboarding.Key{PublicKey: cfg.SigningKey.Public}}
	if cfg.TLCP != nil {
		request.TLCP = new(onboarding.TLCPRequests)
	}
	return n.request(request, cfg.AppID+"-"+set+".request", log, hsmpool.AsCryptoSigner(present))
}

// request leaves a whole set of keys with its request, or nothing. It fills in r.TLCP, unless that is nil.
func (n *NewKeys) request(r *onboarding.Request, name string, log *slog.Logger, signers ...crypto.Signer) (err error) {
	_, set := keySets(n.Dir)
	folder, file := filepath.Join(n.Dir, set), filepath.Join(n.Dir, name)
	if err := os.Mkdir(folder, 0o755); err != nil {
		return err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, os.RemoveAll(folder))
		}
	}()
	entries, err := n.makeKeys(set)
	if err != nil {
		return err
	}
	if r.CertificateRequest, err = makeTLSKey(folder, r.App); err != nil {
		return err
	}
	var section yaml.MapSlice
	if r.TLCP != nil {
		if section, err = n.makeTLCPKeys(set, r); err != nil {
			return err
		}
	}
	text, err := prove(r, entries, signers, log)
	if err != nil && n.Keys != "" {
		return fmt.Errorf("the keys in %s cannot be used: %w", n.Keys, err)
	} else if err != nil {
		return err
	}
	if section != nil {
		entries.Set(config.Path{"tlcp"}, section)
	}
	if err := errors.Join(textfile.Create(filepath.Join(folder, entriesFile), config.YAML(entries.Get(nil)), 0o644), textfile.Create(filepath.Join(folder, requestFile), text, 0o644)); err != nil {
		return err
	}
	if err := textfile.Create(file, text, 0o644); err != nil {
		return err
	}
	fmt.Printf(`Made the keys of %s in %s, which stays with you.
Send %s to the bank, and read its fingerprint to them by another channel, such as the phone.
Request fingerprint: %s
Give the bank's reply to "qifeng partner accept".
`, r.App, folder, file, r.Fingerprint)
	return nil
}

// makeKeys generates each SM2 key that the partner has not brought. It returns the entries of both, with paths as adapter.yaml needs them.
func (n *NewKeys) makeKeys(set string) (*config.Draft, error) {
	var entries yaml.MapSlice
	brought, err := n.brought()
	if err != nil {
		return nil, err
	}
	password, err := config.ReadPassword(n.PasswordFile)
	if err != nil {
		return nil, err
	}
	for _, key := range []struct{ name, stem string }{{"signing_key", "sign"}, {"decryption_key", "enc"}} {
		entry := brought[key.name]
		if entry == nil {
			if err := keyfile.GenerateWith(filepath.Join(n.Dir, set, key.stem), password); err != nil {
				return nil, err
			}
			entry = n.keyEntry(set, key.stem)
		}
		entries = append(entries, yaml.MapItem{Key: key.name, Value: entry})
	}
	return config.NewDraft(filepath.Join(n.Dir, entriesFile), config.YAML(entries))
}

func (n *NewKeys) keyEntry(set, stem string) yaml.MapSlice {
	return config.Section("private_key", path.Join(set, stem+".key.pem"), "password_file", absolute(".", n.PasswordFile))
}

// brought reads the entries of --keys.
func (n *NewKeys) brought() (map[string]any, error) {
	entries := map[string]any{}
	if n.Keys == "" {
		return entries, nil
	}
	draft, err := config.OpenDraft(n.Keys)
	if err != nil {
		return nil, err
	}
	section, _ := draft.Get(nil).(yaml.MapSlice)
	for _, item := range section {
		if item.Key == "signing_key" || item.Key == "decryption_key" {
			entries[fmt.Sprint(item.Key)] = withAbsolutePaths(filepath.Dir(n.Keys), item.Key, item.Value)
		}
	}
	if len(entries) == 0 || len(entries) < len(section) {
		return nil, fmt.Errorf("%s must have signing_key, decryption_key or both, as adapter.yaml has them, and nothing else", n.Keys)
	}
	return entries, nil
}

var pathKeys = []any{"private_key", "password_file", "public_key", "pin_file", "module", "library"}

func withAbsolutePaths(dir string, key, value any) any {
	switch value := value.(type) {
	case yaml.MapSlice:
		for i, item := range value {
			value[i].Value = withAbsolutePaths(dir, item.Key, item.Value)
		}
	case []any:
		for i, item := range value {
			value[i] = withAbsolutePaths(dir, key, item)
		}
	case string:
		if slices.Contains(pathKeys, key) {
			return absolute(dir, value)
		}
	}
	return value
}

func absolute(dir, file string) string {
	if file != "" && !filepath.IsAbs(file) {
		file, _ = filepath.Abs(filepath.Join(dir, file)) // without a working folder, the file is reported as missing
	}
	return file
}

// makeTLSKey returns the certificate request, which it also writes for a CA that wants it alone.
func makeTLSKey(folder, app string) ([]byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	der, keyErr := x509.MarshalPKCS8PrivateKey(key)
	csr, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{Subject: pkix.Name{CommonName: app}}, key)
	if err := errors.Join(keyErr, err); err != nil {
		return nil, err
	}
	return csr, errors.Join(
		textfile.Create(filepath.Join(folder, tlsKeyFile), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), 0o600),
		textfile.Create(filepath.Join(folder, "tls.csr"), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: csr}), 0o644))
}

// prove completes a request with the keys, and has them sign it. One that can only decrypt is tried here instead.
func prove(r *onboarding.Request, entries *config.Draft, signers []crypto.Signer, log *slog.Logger) ([]byte, error) {
	signing, decryption, err := entries.PartnerKeys()
	if err != nil {
		return nil, err
	}
	r.SigningKey, r.EncryptionKey = onboarding.Key{PublicKey: signing.Public}, onboarding.Key{PublicKey: decryption.Public}
	r.SigningInDevice, r.EncryptionInDevice = signing.Software == nil, decryption.Software == nil
	_, closeDevices, err := backends.OpenDecrypters([]config.DecryptionKey{decryption}, log)
	if err != nil {
		return nil, err
	}
	defer closeDevices()
	if inSoftware, signs := decryption.Software.(crypto.Signer); signs {
		signers = append(signers, inSoftware)
	}
	signer, err := backends.OpenSigner(signing, nil, hsmpool.PoolOptions{Logger: log})
	if err != nil {
		return nil, fmt.Errorf("signing_key: %w", err)
	}
	defer signer.Close()
	return r.Encode(append(signers, hsmpool.AsCryptoSigner(signer))...)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
