package main

import (
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/dev/devca"
	"github.com/qifeng-gateway/qifeng/internal/dev/samplebank"
	"github.com/qifeng-gateway/qifeng/internal/files/keyfile"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

var nextYear = time.Now().AddDate(1, 0, 0).Format(time.DateOnly)

func (s *setup) app(code int, says, command string, args ...string) string {
	s.t.Helper()
	return s.run(code, says, append([]string{"app", command, "-c", s.path("gateway.yaml")}, args...)...)
}

// grant is "app add" for an agent that may call anything.
func (s *setup) grant(code int, says string, args ...string) string {
	s.t.Helper()
	return s.app(code, says, "add", append(args, "--operation", "*", "--account", "*", "--not-after", nextYear)...)
}

// enrol returns a new folder of the partner acme, and the fingerprint of its request.
func enrol(t *testing.T, flags ...string) (*setup, string) {
	p := &setup{t: t, dir: filepath.Join(t.TempDir(), "the partner"), adapter: testkit.FreeAddress()}
	return p, fingerprint(t, "Request", p.run(0, "", append([]string{"partner", "init", p.dir, "--app", "acme"}, flags...)...))
}

func (s *setup) accept(code int, says, reply string, flags ...string) {
	s.t.Helper()
	s.run(code, says, append([]string{"partner", "accept", s.dir, reply, "--listen", s.adapter}, flags...)...)
}

func fingerprint(t *testing.T, of, printed string) string {
	t.Helper()
	found := regexp.MustCompile(of + ` fingerprint: ((?:\w{4}-){7}\w{4})\n`).FindStringSubmatch(printed)
	if found == nil {
		t.Fatalf("no fingerprint in:\n%s", printed)
	}
	return found[1]
}

// unchanged returns a check that the folder then has the same files as now.
func (s *setup) unchanged() func() {
	files := func() map[string]string {
		found := map[string]string{}
		succeed(s.t, fs.WalkDir(os.DirFS(s.dir), ".", func(name string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() && entry.Name() != ".lock" {
				found[name] = s.read(name)
			}
			return err
		}))
		return found
	}
	before := files()
	return func() {
		if s.t.Helper(); !maps.Equal(before, files()) {
			s.t.Errorf("a command that failed has changed %s", s.dir)
		}
	}
}

func TestAppAddRegistersTheFirstPartner(t *testing.T) {
	t.Parallel()
	s := &setup{t: t, dir: t.TempDir()}
	s.run(0, "", "init", s.dir, "--production", "--authority", "127.0.0.1")
	p, _ := enrol(t)
	written := s.read("gateway.yaml")
	placeholder := regexp.MustCompile(`apps:\n(  .*\n)+`).FindString(written)
	succeed(t, devca.New("ca").Client("acme").Write(p.path("tls")))
	for _, apps := range []string{placeholder, "apps: []\n", ""} {
		s.write("gateway.yaml", strings.Replace(written, placeholder, apps, 1))
		matches(t, s.grant(0, "", "acme", "--signing-key", p.path("keys-1/sign.pub.pem"), "--certificate", p.path("tls.pem")), "other problems")
		matches(t, s.app(0, "", "list"), `^APP.*\nacme +unrecorded +as granted +service:agent +`+nextYear+`\S+\n$`)
		if rest := regexp.MustCompile(`apps:\n(  .*\n)+`).ReplaceAllString(s.read("gateway.yaml"), ""); rest != strings.Replace(written, placeholder, "", 1) {
			t.Errorf("more than the apps were changed:\n%s", rest)
		}
	}

	// A request needs the bank's own keys, and a certificate from its CA.
	s.write("gateway.yaml", written)
	s.grant(1, "needs channel.clients.ca", p.path("acme.request"))
	s.supplyFiles()
	s.grant(1, "have your CA sign", p.path("acme.request"))
	s.grant(1, "for another key", p.path("acme.request"), "--certificate", p.path("tls.pem"))

	// An example whose files were supplied is a real partner.
	s.grant(0, "", "acme", "--signing-key", p.path("keys-1/sign.pub.pem"), "--certificate", p.path("tls.pem"))
	matches(t, s.app(0, "", "list"), `\nacme .*\nfirst-partner `)
}

func TestADamagedOrForeignOnboardingFileChangesNothing(t *testing.T) {
	t.Parallel()
	s, elsewhere := initialise(t, http.NotFoundHandler(), "--rehearsal"), &setup{t: t, dir: t.TempDir()}
	p, _ := enrol(t)
	namesake, theirs := enrol(t)
	request, reply := p.path("acme.request"), p.path("acme.reply")
	spoil := func(name string) (cut, changed string) {
		lines := strings.SplitAfter(p.read(name), "\n")
		return elsewhere.write("cut", strings.Join(lines[:5], "")), elsewhere.write("changed", strings.Replace(p.read(name), lines[3], lines[4], 1))
	}

	bank, partner := s.unchanged(), p.unchanged()
	cut, changed := spoil("acme.request")
	s.grant(1, "is damaged: it is cut short", cut)
	s.grant(1, "is damaged: it does not match its checksum", changed)
	s.grant(1, "is not a partner's request", p.path("keys-1/sign.key.pem"))
	s.grant(1, "do not use this file", request, "--expect", theirs)
	s.grant(1, "would be untrue", request, "--key-storage", "hardware")
	s.grant(1, "no route has the path", request, "--operation", "/nowhere")
	s.grant(1, "could not verify channel.tls.certificate", request, "--server-ca", s.path("partner/tls.pem"))
	bank()
	partner()

	s.grant(0, "", request)
	bank, partner = s.unchanged(), p.unchanged()
	other := namesake.unchanged()
	s.grant(1, "is a bank's reply", reply)
	s.grant(1, "registered already", namesake.path("acme.request"))
	s.app(1, "no key of acme has signed", "rotate", namesake.path("acme.request"))
	cut, changed = spoil("acme.reply")
	p.accept(1, "is damaged", cut)
	p.accept(1, "is damaged", changed)
	p.accept(1, "is a partner's request", request)
	p.accept(1, "do not use this file", reply, "--expect", theirs)
	p.accept(1, "not on loopback", reply, "--listen", "0.0.0.0:1")
	namesake.accept(1, "meant for another partner", reply)
	bank()
	partner()
	other()

	// A partner that has lost its keys starts again, and is known by its fingerprint.
	s.app(0, "", "rotate", namesake.path("acme.request"), "--expect", strings.ToUpper(strings.ReplaceAll(theirs, "-", " ")))
}

func TestAppCommandsKeepAnAppAndLeaveTheRestOfTheConfig(t *testing.T) {
	t.Parallel()
	s := initialise(t, http.NotFoundHandler())
	before := s.read("gateway.yaml")
	id := func(stem string) string {
		succeed(t, keyfile.Generate(s.path(stem)))
		return testkit.Must(keyfile.Public(s.path(stem + ".pub.pem"))).ID().String()
	}
	first, second := id("first"), id("second")
	s.grant(0, "", "acme", "--signing-key", s.path("first.pub.pem"), "--key-storage", "software")
	matches(t, s.app(0, "", "list", "--json"), `^{"id":"acme","key_storage":"software","public_only":true,.*\n{"id":"demo-partner","key_storage":"unrecorded","public_only":false,`)

	s.app(1, "no rotation under way", "rotate", "acme", "--finish")
	s.app(1, "has key "+first+" already", "rotate", "acme", "--signing-key", s.path("first.pub.pem"))
	s.app(1, "old keys stay valid", "rotate", "acme", "--signing-key", s.path("second.pub.pem"), "--key-storage", "hardware")
	s.app(0, "", "rotate", "acme", "--signing-key", s.path("second.pub.pem"))
	matches(t, s.app(0, "", "show", "acme"), `(?s)A1, L1 only.*signing +`+first+` +service:agent.*signing +`+second)
	s.app(0, "", "rotate", "acme", "--finish")

	s.app(1, "yet to come", "renew", "acme", "--not-after", "2020-01-01")
	s.app(0, "", "renew", "acme", "--not-after", "2099-01-31", "--key-storage", "hardware")
	matches(t, s.app(0, "", "show", "acme", "--json"), `"key_storage":"hardware","public_only":false,.*"not_after":"2099-01-31T00:00:00Z"}\],"keys":\[{"use":"signing","id":"`+second+`"[^{]*$`)
	id("third")
	s.app(1, "find out where the new keys are", "rotate", "acme", "--signing-key", s.path("third.pub.pem"))
	s.app(0, "", "rotate", "acme", "--signing-key", s.path("third.pub.pem"), "--key-storage", "hardware")

	s.app(0, "", "remove", "acme")
	s.app(1, "no app has the ID acme", "remove", "acme")
	if s.read("gateway.yaml") != before || s.read("apps/app-acme/sign.pub.pem") != s.read("first.pub.pem") {
		t.Errorf("the config is not as it was, or the retired key is gone:\n%s", s.read("gateway.yaml"))
	}
}

func TestAPartnerKeepsBothKeysInSimulatedDevices(t *testing.T) {
	t.Parallel()
	s := initialise(t, samplebank.Handler(""), "--encrypt")
	s.run(0, "", "key", "generate", s.path("sign"), s.path("enc"))
	keys := s.write("keys.yaml", "signing_key:\n      public_key: sign.pub.pem\n      devices:\n"+s.simulate(t.TempDir(), "sign.key.pem").devices()+
		"decryption_key:\n      public_key: enc.pub.pem\n      devices:\n"+s.simulate(t.TempDir(), "enc.key.pem", "--interface", "sdf").devices())
	p, _ := enrol(t, "--keys", keys)
	absent(t, p.path("keys-1/[se]*.key.pem"))
	s.grant(1, "which it cannot prove", p.path("acme.request"))
	s.grant(0, "", p.path("acme.request"), "--key-storage", "hardware")
	p.accept(0, "", p.path("acme.reply"))
	s.serve()
	answer := p.write("answer", p.call(0, "", "/http/rates"))
	matches(t, p.read("answer"), "USD/CNY")
	verify := []string{"verify", "--keys", p.path("adapter.yaml"), p.path("evidence")}
	digest := regexp.MustCompile(`[0-9a-f]{64}`).FindString(p.run(0, "", verify...))
	p.run(0, "", append(verify, "--request-digest", digest, "--payload", answer, "--decrypt-key", p.path("adapter.yaml"))...)
	p.check("adapter.yaml", 0, "decrypts the bank's answer")

	p.run(0, "", "partner", "rotate", p.dir)
	s.app(1, "a new key is in software", "rotate", p.path("acme-keys-2.request"))
}
