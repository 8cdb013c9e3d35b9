package config

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/hsmpool/pkcs11"
	"github.com/qifeng-gateway/qifeng/hsmpool/sdf"
)

// The sessions of a device, by default and at most.
const (
	DefaultSessions = 32
	MaxSessions     = 1024
)

// A Device is one HSM, reached through PKCS#11, SDF, or else a driver of the program's own.
type Device struct {
	Name     string
	Sessions int
	Timeout  time.Duration
	PIN      PINSource
	PKCS11   *pkcs11.Config
	SDF      *sdf.Config
	Own      *OwnDriver
}

// An OwnDriver names one of proxy.Options.Drivers. PIN may be empty.
type OwnDriver struct{ Name, PIN string }

// A PINSource is a file or an environment variable. A PIN never stands in a
// config or on a command line.
type PINSource struct {
	File string `yaml:"pin_file"`
	Env  string `yaml:"pin_env"`
}

// Read returns the PIN.
func (s PINSource) Read() (string, error) { return readSecret("PIN", s.File, s.Env) }

type deviceEntry struct {
	Name     string       `yaml:"name"`
	Sessions *Count       `yaml:"sessions"`
	Timeout  Duration     `yaml:"timeout"`
	PIN      PINSource    `yaml:",inline"`
	Driver   string       `yaml:"driver"`
	PKCS11   *pkcs11Entry `yaml:"pkcs11"`
	SDF      *struct {
		Library  string  `yaml:"library"`
		KeyIndex *number `yaml:"key_index"`
	} `yaml:"sdf"`
}

type pkcs11Entry struct {
	Module    string         `yaml:"module"`
	Token     string         `yaml:"token"`
	Key       string         `yaml:"key"`
	Preset    string         `yaml:"preset"`
	Mechanism *number        `yaml:"mechanism"`
	KeyType   *number        `yaml:"key_type"`
	Input     hsmpool.Input  `yaml:"input"`
	Output    hsmpool.Output `yaml:"output"`
}

// A dialectReader reads an entry for one use of its key.
type dialectReader func(key string, entry *pkcs11Entry) pkcs11.Dialect

func (d *document) devices(key string, entries []deviceEntry, dialect dialectReader) (devices []Device) {
	d.require(len(entries) > 0, key, "needs at least one device")
	names := map[string]bool{}
	for i, entry := range entries {
		key := fmt.Sprintf("%s[%d]", key, i)
		device := d.device(key, entry, fmt.Sprint("hsm-", i+1), dialect)
		d.require(!names[device.Name], key+".name", "%q is taken", device.Name)
		names[device.Name], devices = true, append(devices, device)
	}
	return devices
}

func (d *document) device(key string, entry deviceEntry, defaultName string, dialect dialectReader) Device {
	device := Device{Name: cmp.Or(entry.Name, defaultName), Sessions: entry.Sessions.or(DefaultSessions), Timeout: entry.Timeout.Duration, PIN: entry.PIN}
	d.require(device.Sessions >= 1 && device.Sessions <= MaxSessions, key+".sessions", "must be from 1 to %d", MaxSessions)
	device.PIN.File = d.resolve(entry.PIN.File)
	var pin string
	if entry.Driver == "" || entry.PIN != (PINSource{}) {
		pin = d.secret(key+".pin", "PIN", entry.PIN.File, entry.PIN.Env)
	}

	switch p, s := entry.PKCS11, entry.SDF; {
	case entry.Driver != "" && p == nil && s == nil:
		device.Own = &OwnDriver{entry.Driver, pin}
	case entry.Driver != "" || (p == nil) == (s == nil):
		d.failf(key, "needs exactly one of pkcs11, sdf and driver")
	case p != nil:
		d.require(p.Module != "" && p.Token != "" && p.Key != "", key+".pkcs11", "needs module, token and key")
		device.PKCS11 = &pkcs11.Config{Module: d.resolve(p.Module), Token: p.Token, Key: p.Key, PIN: pin, Dialect: dialect(key+".pkcs11", p)}
		// A token's login is shared, so a wrong PIN here would show only after a logout.
		token := [2]string{device.PKCS11.Module, device.PKCS11.Token}
		earlier, seen := d.tokenPINs[token]
		d.require(!seen || earlier == pin, key, "has another PIN than an earlier entry for the same token")
		d.tokenPINs[token] = pin
	case d.require(s.Library != "" && s.KeyIndex != nil, key+".sdf", "needs library and key_index"):
		device.SDF = &sdf.Config{Library: d.resolve(s.Library), KeyIndex: uint32(*s.KeyIndex), Password: pin}
	}
	return device
}

// dialect starts from the preset, and lets each of its parts be replaced.
func (d *document) dialect(key string, entry *pkcs11Entry) pkcs11.Dialect {
	presets := pkcs11.Presets()
	dialect, known := presets[entry.Preset]
	if !known && (entry.Preset != "" || entry.Mechanism == nil || entry.KeyType == nil) {
		d.failf(key+".preset", "must be one of %s; or give mechanism, key_type, input and output", strings.Join(slices.Sorted(maps.Keys(presets)), ", "))
		return dialect
	}
	if entry.Mechanism != nil {
		dialect.Mechanism = uint(*entry.Mechanism)
	}
	if entry.KeyType != nil {
		dialect.KeyType = uint(*entry.KeyType)
	}
	dialect.Input, dialect.Output = cmp.Or(entry.Input, dialect.Input), cmp.Or(entry.Output, dialect.Output)
	d.require(dialect.Input == hsmpool.Digest || dialect.Input == hsmpool.Message, key+".input", "must be digest or message")
	d.require(dialect.Output == hsmpool.Raw || dialect.Output == hsmpool.DER, key+".output", "must be raw or der")
	return dialect
}

// KeyYAML returns the entry of signing.keys for a key in this device, indented to fit there.
func (d Device) KeyYAML(publicKeyPath string) string {
	lines := []string{fmt.Sprintf("- public_key: %q", publicKeyPath), "  devices:", fmt.Sprintf("    - sessions: %d", d.Sessions)}
	add := func(format string, args ...any) { lines = append(lines, "      "+fmt.Sprintf(format, args...)) }
	if d.PIN.File != "" {
		add("pin_file: %q", d.PIN.File)
	} else {
		add("pin_env: %q", d.PIN.Env)
	}
	if p := d.PKCS11; p != nil {
		add("pkcs11:")
		add("  module: %q", p.Module)
		add("  token: %q", p.Token)
		add("  key: %q", p.Key)
		add("  mechanism: %#x", p.Dialect.Mechanism)
		add("  key_type: %#x", p.Dialect.KeyType)
		add("  input: %s", p.Dialect.Input)
		add("  output: %s", p.Dialect.Output)
	} else {
		add("sdf:")
		add("  library: %q", d.SDF.Library)
		add("  key_index: %d", d.SDF.KeyIndex)
	}
	return "    " + strings.Join(lines, "\n    ") + "\n"
}
