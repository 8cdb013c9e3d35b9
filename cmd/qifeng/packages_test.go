package main

import (
	"encoding/xml"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/dev/devca"
	"github.com/qifeng-gateway/qifeng/internal/dev/samplebank"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

// requireCertificates has the gateway take only mutual TLS.
func (s *setup) requireCertificates() {
	ca := devca.New("Test CA")
	succeed(s.t, errors.Join(ca.Server("127.0.0.1").Write(s.path("bank/tls")), ca.Client("partner").Write(s.path("partner/tls"))))
	s.write("bank/tls-ca.pem", string(ca.PEM()))
	s.edit("gateway.yaml", "\nlisten: ", "\nchannel: {tls: {certificate: bank/tls.pem, private_key: bank/tls.key.pem}, clients: {ca: bank/tls-ca.pem, without_crl: true}}\nlisten: ")
	s.edit("gateway.yaml", "- id: demo-partner\n", "- id: demo-partner\n    certificates: [{file: partner/tls.pem}]\n")
}

// A project is a partner's own folder, outside the checkout.
type project struct {
	*testing.T
	dir string
	env []string
}

func newProject(t *testing.T, example string, env ...string) project {
	p := project{t, t.TempDir(), env}
	succeed(t, os.WriteFile(filepath.Join(p.dir, filepath.Base(example)), testkit.Must(os.ReadFile(example)), 0o600))
	return p
}

func (p project) run(code int, program string, args ...string) string {
	p.Helper()
	command := exec.CommandContext(p.Context(), program, args...)
	command.Dir, command.Env = p.dir, append(os.Environ(), p.env...)
	output, _ := command.CombinedOutput()
	if command.ProcessState.ExitCode() != code {
		p.Fatalf("%s %v: want exit %d\n%s", program, args, code, output)
	}
	return string(output)
}

func TestLibrariesInstallElsewhereAndCallOverMutualTLS(t *testing.T) {
	s := initialise(t, samplebank.Handler("http://inside.invalid"), "--encrypt")
	s.requireCertificates()
	s.serve()
	url := "https://" + s.gateway + "/http/rates"
	stranger := &setup{t: t, dir: t.TempDir()}
	succeed(t, errors.Join(os.CopyFS(stranger.path("bank"), os.DirFS(s.path("bank"))), os.CopyFS(stranger.path("partner"), os.DirFS(s.path("partner")))))
	stranger.write("bank/tls-ca.pem", string(devca.New("Another CA").PEM()))

	t.Run("npm", func(t *testing.T) {
		t.Parallel()
		node, library := partnerNode(t), testkit.Must(filepath.Abs(javaScriptLibrary))
		tools := testkit.Must(filepath.Abs(repository + "/.tools/node/bin"))
		p := newProject(t, javaScriptLibrary+"example-tls.js", "PATH="+os.Getenv("PATH")+":"+tools,
			"npm_config_offline=true", "npm_config_update_notifier=false", "npm_config_ignore_scripts=true", "npm_config_cache="+t.TempDir())
		succeed(t, os.WriteFile(filepath.Join(p.dir, "package.json"), []byte(`{"type":"module"}`), 0o600))
		// Its dependencies are packed too, so that no registry is needed.
		p.run(0, "sh", "-c", `npm pack "$0" "$0"/node_modules/sm-crypto-v2 "$0"/node_modules/@noble/c* "$0"/node_modules/@noble/curves/node_modules/@noble/hashes`, library)
		p.run(0, "sh", "-c", "npm install --no-audit ./*.tgz")
		matches(t, p.run(0, node, "example-tls.js", s.dir, url), `^200 .*USD/CNY`)
		matches(t, p.run(1, node, "example-tls.js", stranger.dir, url), "gateway_unreachable")
	})

	t.Run("jar", func(t *testing.T) {
		t.Parallel()
		bcprov, p := needJava(t), newProject(t, javaLibrary+"example/MutualTls.java", "TLS_PASSWORD=secret")
		dependOn(t, javaLibrary)
		p.run(0, "make", "-C", testkit.Must(filepath.Abs(javaLibrary)), "install", "REPOSITORY="+p.dir)
		var pom struct {
			Group    string   `xml:"groupId"`
			Artifact string   `xml:"artifactId"`
			Version  string   `xml:"version"`
			Needs    []string `xml:"dependencies>dependency>artifactId"`
		}
		succeed(t, xml.Unmarshal(testkit.Must(os.ReadFile(javaLibrary+"pom.xml")), &pom))
		stem := filepath.Join(p.dir, pom.Group, pom.Artifact, pom.Version, pom.Artifact+"-"+pom.Version)
		if _, err := os.Stat(stem + ".pom"); err != nil || strings.Join(pom.Needs, " ") != "bcprov-jdk18on" {
			t.Errorf("%v, %+v", err, pom)
		}
		for _, owner := range []*setup{s, stranger} {
			p.run(0, "openssl", "pkcs12", "-export", "-in", s.path("partner/tls.pem"), "-inkey", s.path("partner/tls.key.pem"), "-passout", "env:TLS_PASSWORD", "-out", owner.path("partner/tls.p12"))
		}
		java := []string{"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", stem + ".jar:" + bcprov, "MutualTls.java"}
		matches(t, p.run(0, "java", append(java, s.dir, url)...), `^200 .*USD/CNY`)
		matches(t, p.run(1, "java", append(java, stranger.dir, url)...), "SSLHandshakeException")
	})
}
