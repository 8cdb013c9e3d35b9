package config_test

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/hsmpool/pkcs11"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/dev/devsetup"
	"github.com/qifeng-gateway/qifeng/internal/live"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

// edited writes a set-up, and changes one of its files.
func edited(t *testing.T, name string, edit func(string) string) (path, text string) {
	dir := t.TempDir()
	if err := devsetup.Write(dir, devsetup.Options{Upstream: "http://127.0.0.1:9000", Listen: "127.0.0.1:8443", AdapterListen: "127.0.0.1:8444"}); err != nil {
		t.Fatal(err)
	}
	path = filepath.Join(dir, name)
	text = edit(string(testkit.Must(os.ReadFile(path))))
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path, text
}

func windows(text string) string {
	return "\ufeff\r\n" + strings.ReplaceAll(text, "\n", "\r\n") + "\r\n"
}

// In each case, the replacement's last line is the one at fault.
type mistake struct{ old, replacement, want string }

func expectMistakes(t *testing.T, name string, load func(string) error, mistakes []mistake) {
	for _, m := range mistakes {
		path, text := edited(t, name, func(text string) string {
			return windows(strings.Replace(text, m.old, m.replacement+" #here", 1))
		})
		before, _, found := strings.Cut(text, "#here")
		want := fmt.Sprintf("%s:%d: %s", path, 1+strings.Count(before, "\n"), m.want)
		if err := load(path); !found || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got  %v\nwant %s", err, want)
		}
	}
}

func TestGatewayErrorsNameFileLineAndKey(t *testing.T) {
	const partnerKey, softwareKey = "public_key: partner/enc.pub.pem", "private_key: bank/sign.key.pem"
	device := func(keys string) string { return "{public_key: bank/sign.pub.pem, devices: [{" + keys + "}]}" }
	expectMistakes(t, devsetup.GatewayFile, func(path string) error { _, err := live.Load(path); return err }, []mistake{
		{"dev: true", "dev: true\ndebug: true", `debug: unknown key "debug"`},
		{"kind: a2a", "kind: a2a\n    encrypted: true", `routes[1].encrypted: unknown key`},
		{`:9000/http/"`, `:9000/MCP/"`, "routes[2].upstream: is also that of /mcp"},
		{`:9000/http/"`, `:9000/a2a/"`, "routes[2].upstream: is also that of /a2a/"},
		{"state_dir: state", "instances: 2", "instances: several gateways need redis"},
		{"state_dir: state", "instances: 0", "instances: must be at least 1"},
		{"listen: 127.0.0.1:0", "listen: 0.0.0.0:9100", `admin.listen: "0.0.0.0:9100" is not on loopback`},
		{"token_file: bank/admin.token", "token_file: absent", `admin.token_file: the admin token's file cannot be read`},
		{"dev: true", "dev: true\ntracing: {endpoint: 'http://collector.example'}", `tracing.endpoint: must be https`},
		{"dev: true", "dev: true\ntracing: {endpoint: 'https://collector.example', sample: 10}", `tracing.sample: must be from 0 to 1`},
		{"event: 16MiB", "events: 1", `limits.events: unknown key`},
		{"state_dir: state", "state_dir: a\nstate_dir: b", `state_dir: is repeated`},
		{"state_dir: state", "redis: {addresses: ['a:1']}\nstate_dir: state", "state_dir: is not used with redis"},
		{"state_dir: state", "redis: {addresses: ['redis://:secret@a:1']}", "redis.addresses: each must be a host and port"},
		{"state_dir: state", "redis: {addresses: ['a:1'], username: u}", "redis.password_file: the password must come from"},
		{"state_dir: state", "redis: {addresses: ['a:1'], tls: {ca: gateway.yaml}}", "redis.tls.ca: holds no PEM certificate"},
		{"dev: true", "dev: maybe", "dev: must be true or false"},
		{`listen: "127.0.0.1:8443"`, "listen: 0.0.0.0:8443", `listen: "0.0.0.0:8443" is not on loopback`},
		{`listen: "127.0.0.1:8443"`, "listen: 8443", `listen: "8443" is not a host and port`},
		{"batch_size: 1024", "batch_size: 0", "signing.batch_size: must be from 1"},
		{"batch_size: 1024", "batch_size: -1", "signing.batch_size: must be from 1 to 4096"},
		{"batch_size: 1024", "batch_size: many", `signing.batch_size: "many" is not a whole number`},
		{"batch_size: 1024", "max_signatures_per_second: 0.5", `signing.max_signatures_per_second: "0.5" is not a whole number`},
		{"request_body: 4MiB", "request_body: 4MB", `limits.request_body: "4MB" is not a size`},
		{"request_timeout: 30s", "request_timeout: 30", `limits.request_timeout: "30" is not a duration`},
		{"event: 16MiB", "event: 17 MiB", "limits.event: the profile allows at most"},
		{"event: 16MiB", "event:", "limits.event: has no value"},
		{"encrypt: false", "encrypt:", "routes[0].encrypt: has no value"},
		{"bank/sign.key.pem", "bank/sign.pub.pem", "signing.keys[0].private_key: "},
		{"bank/sign.key.pem", strings.Repeat("ab", 32), "signing.keys[0].private_key: no such file"},
		{partnerKey, "public_key: missing.pem", "apps[0].encryption_keys[0].public_key: open "},
		{partnerKey, partnerKey + "\n        not_after: 31/01/2027", `apps[0].encryption_keys[0].not_after: "31/01/2027" is not a date`},
		{partnerKey, partnerKey + "\n        not_before: 2027-02-01\n        not_after: 2027-01-31", "apps[0].encryption_keys[0].not_after: is before"},
		{softwareKey, device("pin_env: UNSET_PIN, sdf: {library: l, key_index: 1}"), "signing.keys[0].devices[0].pin_env: the PIN's environment variable is empty"},
		{softwareKey, device("pin_file: gateway.yaml, sdf: {library: l, key_index: 1}"), "signing.keys[0].devices[0].pin_file: the PIN's file must hold one line"},
		{softwareKey, device("pin_file: 123456"), "signing.keys[0].devices[0].pin_file: the PIN's file cannot be read: no such file"},
		{softwareKey, device("pin_env: PATH, pkcs11: {}}, {pin_env: HOME, pkcs11: {}"), "signing.keys[0].devices[1]: has another PIN"},
		{softwareKey, device("sessions: 0"), "signing.keys[0].devices[0].sessions: must be from 1"},
		{softwareKey, device("name: a"), "signing.keys[0].devices[0]: needs exactly one of pkcs11, sdf and driver"},
		{softwareKey, device("driver: own, sdf: {library: l, key_index: 1}"), "signing.keys[0].devices[0]: needs exactly one of"},
		{softwareKey, device("driver: own, pin_env: UNSET_PIN"), "signing.keys[0].devices[0].pin_env: the PIN's environment variable is empty"},
		{softwareKey, device("pkcs11: {preset: acme}"), "signing.keys[0].devices[0].pkcs11.preset: must be one of ibm, sansec"},
		{softwareKey, device("pkcs11: {preset: tass, output: pem}"), "signing.keys[0].devices[0].pkcs11.output: must be raw or der"},
		{softwareKey, device("name: a") + "\n    - " + softwareKey, "signing.keys[1]: software keys and keys in devices may not be mixed"},
		{"id: demo-partner", "id: demo partner", "apps[0].id: must be"},
		{"kind: mcp", "kind: grpc", "routes[0].kind: must be mcp, a2a or http"},
		{"path: /a2a/", "path: /a2a", "routes[1].path: an A2A route"},
		{"path: /http/", "path: /a2a/", "routes[2].path: /a2a/ has a route already"},
		{"path: /http/", "path: /http/../", "routes[2].path: must start with /"},
		{"methods: [GET, POST]", "methods: [GET, TRACE]", `routes[2].methods: "TRACE" is not one of`},
		{"kind: mcp", "kind: mcp\n    response_headers: [Set-Cookie]", `routes[0].response_headers: "Set-Cookie" may not`},
		{`"http://127.0.0.1:9000/mcp"`, "127.0.0.1:9000", "routes[0].upstream: an http:// or https:// URL"},
		{"routes:\n  - path: /mcp", "routes:\n  - path: /new/", "routes[0].path: an MCP route"},
		{"routes:", "routes:\n  - {path: /new/, kind: http, methods: [GET]}", "routes[0].upstream: an http"},
	})
}

func TestAdapterErrorsNameFileLineAndKey(t *testing.T) {
	expectMistakes(t, devsetup.AdapterFile, func(path string) error { _, err := config.LoadAdapter(path); return err }, []mistake{
		{"dev: true", "dev: true\napp: x", `app: unknown key`},
		{"kind: mcp", "kind: mcp\n    encrypt: true", `routes[0].encrypt: unknown key`},
		{`listen: "127.0.0.1:8444"`, `listen: ":8444"`, `listen: ":8444" is not on loopback`},
		{`"http://127.0.0.1:8443"`, "http://127.0.0.1:8443/mcp", "gateway: may have no path"},
		{"dev: true", "dev: true\nsign_headers: [Host]", `sign_headers: "Host" may not be listed`},
		{"decryption_key:\n  private_key: partner/enc.key.pem", "decryption_key: {private_key: partner/sign.key.pem}", "decryption_key: is the signing key"},
	})
}

func TestLimitsThatInitWritesAreTheDefaults(t *testing.T) {
	written, _ := edited(t, devsetup.GatewayFile, windows)
	omitted, _ := edited(t, devsetup.GatewayFile, func(text string) string {
		return text[:strings.Index(text, "\nlimits:")+1] + text[strings.Index(text, "routes:"):]
	})
	limits := testkit.Must(live.Load(omitted)).Limits
	if !reflect.DeepEqual(testkit.Must(live.Load(written)).Limits, limits) || limits.RequestBody != 4<<20 {
		t.Errorf("the defaults are %+v", limits)
	}
}

func TestOneLimitLeavesTheOthersAndPeriodsAreRead(t *testing.T) {
	path, _ := edited(t, devsetup.GatewayFile, func(text string) string {
		text = strings.Replace(text, "sign.pub.pem", "sign.pub.pem\n            not_before: 2026-01-01\n            not_after: 2027-01-01T08:00:00+08:00", 1)
		return text[:strings.Index(text, "\nlimits:")+1] + "limits: {event: 2 kib}\n" + text[strings.Index(text, "routes:"):]
	})
	cfg := testkit.Must(live.Load(path))
	key := cfg.Apps[devsetup.AppID].SigningKeys[0]
	if cfg.Limits.Event != 2048 || cfg.Limits.Connections == 0 || key.NotAfter.Sub(key.NotBefore) != 365*24*time.Hour {
		t.Errorf("got %+v and %+v", cfg.Limits, key.Validity)
	}
}

func TestDeviceAsPeopleWriteIt(t *testing.T) {
	path, _ := edited(t, devsetup.GatewayFile, func(text string) string {
		return strings.Replace(text, "private_key: bank/sign.key.pem", `{public_key: bank/sign.pub.pem, devices: [
        {pin_file: pin, pkcs11: {module: m.so, token: 007, key: "a b", preset: tass, mechanism: 0x8000ABCD, input: message}}]}`, 1)
	})
	if err := os.WriteFile(filepath.Join(filepath.Dir(path), "pin"), []byte(windows("12 34\n  \n")), 0o600); err != nil {
		t.Fatal(err)
	}
	want := pkcs11.Config{Module: filepath.Join(filepath.Dir(path), "m.so"), Token: "007", Key: "a b", PIN: "12 34", Dialect: pkcs11.Presets()["tass"]}
	want.Dialect.Mechanism, want.Dialect.Input = 0x8000ABCD, "message"
	if key := testkit.Must(live.Load(path)).Signing.Keys[0]; *key.Devices[0].PKCS11 != want || key.SkipVerify {
		t.Errorf("got %+v", key.Devices[0].PKCS11)
	}
}

func TestTheOtherEndsConfigIsNamedAsSuch(t *testing.T) {
	path, _ := edited(t, devsetup.GatewayFile, windows)
	_, asAdapter := config.LoadAdapter(path)
	_, asGateway := live.Load(filepath.Join(filepath.Dir(path), devsetup.AdapterFile))
	if !strings.Contains(fmt.Sprint(asAdapter), "like a gateway's") || !strings.Contains(fmt.Sprint(asGateway), "like an adapter's") {
		t.Errorf("got %v\nand %v", asAdapter, asGateway)
	}
}
