package main

import (
	"cmp"
	"encoding/base64"
	"encoding/hex"
	"io/fs"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/emmansun/gmsm/sm3"

	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

const javaLibrary = "../../sdk/java/"

// A jvm is the command that runs a class of the Java library's programs.
type jvm []string

// needJava returns the path of BouncyCastle.
func needJava(t *testing.T) string {
	bcprov := cmp.Or(os.Getenv("BCPROV"), "/usr/share/java/bcprov.jar")
	_, noJDK := exec.LookPath("javac")
	_, noJAR := os.Stat(bcprov)
	testkit.Need(t, "a JDK with BouncyCastle", cmp.Or(noJDK, noJAR))
	return bcprov
}

func TestJavaLibrary(t *testing.T) {
	bcprov := needJava(t)
	if output, err := exec.Command("make", "-C", javaLibrary, "all").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	dependOn(t, javaLibrary)
	java := jvm{"java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx1g",
		"-cp", javaLibrary + "build/programs:" + javaLibrary + "build/qifeng-partner.jar:" + bcprov}

	t.Run("unit", func(t *testing.T) {
		java.start(t, "qifeng.partner.LibraryTest", "../../docs/profile-examples.json").expectExit(t, 0, "").stdout.Await(t, "passed")
	})
	t.Run("vectors and mutations", func(t *testing.T) {
		check := launch(t, "vectors", "check", "--exec", strings.Join(java, " ")+" qifeng.partner.Vectors", "--side", "partner,artifact", "--mutations", "300", "--seed", "1")
		if err := check.Wait(); err != nil {
			t.Errorf("%v\n%s%s", err, &check.stdout, &check.stderr)
		}
	})
	t.Run("keys", java.readsKeys)
	t.Run("plaintext", func(t *testing.T) { java.callsAGateway(t, false) })
	t.Run("encrypted", func(t *testing.T) { java.callsAGateway(t, true) })
}

// dependOn lists a folder's files, which makes Go's test cache depend on them.
func dependOn(t *testing.T, folder string) {
	if err := filepath.WalkDir(folder, func(_ string, _ fs.DirEntry, err error) error { return err }); err != nil {
		t.Fatal(err)
	}
}

func (j jvm) start(t *testing.T, args ...string) *process {
	return launchCommand(t, exec.CommandContext(t.Context(), j[0], append(j[1:len(j):len(j)], args...)...))
}

func (j jvm) callsAGateway(t *testing.T, encrypt bool) {
	var (
		folder   testbed.Folder
		gateway  *testbed.Gateway
		upstream = make(testbed.Puppet)
		// A relay in front lets the test cut the partner's connection.
		relay = httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", gateway.Address }})
	)
	defer relay.Close()
	defer relay.CloseClientConnections()
	gateway = testbed.Start(t, upstream.ServeHTTP, testbed.Options{Encrypt: encrypt, Files: func(f testbed.Folder) {
		folder = f
		f.Edit("gateway.yaml", "authorities:\n", "authorities:\n  - "+relay.Listener.Addr().String()+"\n")
	}})
	call := func(app, method, url, body string, headers ...string) *process {
		keys := []string{folder.Path("partner/sign.key.pem"), folder.Path("partner/enc.key.pem"), folder.Path("bank/sign.pub.pem")}
		return j.start(t, slices.Concat([]string{"Call", app}, keys, []string{method, url, body}, headers)...)
	}
	printed := func(p *process, lines ...string) {
		t.Helper()
		if got, want := p.stdout.String(), strings.Join(append(lines, ""), "\n"); got != want {
			t.Errorf("the example printed %q, want %q", got, want)
		}
	}
	direct, balance := "http://"+gateway.Address, `{"name":"华东贸易","balance":1234567890123456789}`

	whole := call("demo-partner", "POST", direct+"/http/balance?of=a%2Fb", "{}", "Content-Type", "application/json")
	upstream.Expect(t, "POST /http/balance?of=a%2Fb").Answer(200, balance)
	printed(whole.expectExit(t, 0, ""), balance)
	printed(call("stranger", "GET", direct+"/http/balance", "").expectExit(t, 1, "401 without a seal: unknown_key"))

	stream := call("demo-partner", "GET", direct+"/http/rates", "")
	visit := upstream.Expect(t, "GET /http/rates").Send("one", balance)
	stream.stdout.Await(t, balance) // while the stream is open
	visit.Cut()
	printed(stream.expectExit(t, 1, "the bank ended the stream: upstream_error"), "one", balance)

	events := []string{testbed.Task("t-1", "WORKING"), testbed.Chunk("t-1", "before"), testbed.Chunk("t-1", "after"), testbed.Status("t-1", "COMPLETED")}
	task := call("demo-partner", "POST", relay.URL+"/a2a/message:stream", `{"message":{"messageId":"m"}}`, "Content-Type", "application/json", "A2A-Version", "1.0")
	visit = upstream.Expect(t, "POST /a2a/message:stream").Send(events[:2]...)
	task.stdout.Await(t, "before")
	relay.CloseClientConnections()
	task.stderr.Await(t, "resuming after ")
	visit.Send(events[2:]...).Close()
	printed(task.expectExit(t, 0, "-2\n"), events...)
}

func (j jvm) readsKeys(t *testing.T) {
	_, err := exec.LookPath("openssl")
	testkit.Need(t, "openssl", err)
	folder := testbed.Folder{T: t, Dir: t.TempDir()}
	openssl := func(args string) string {
		command := exec.Command("openssl", strings.Fields(args)...)
		command.Dir = folder.Dir
		return string(testkit.Must(command.Output()))
	}
	withParameters := openssl("ecparam -name SM2 -genkey")
	folder.Write("k", withParameters)
	folder.Write("p256", openssl("ecparam -name prime256v1 -genkey -noout"))
	sec1, spki := openssl("ec -in k -outform DER"), openssl("pkey -in k -pubout -outform DER")
	pkcs8, public := openssl("pkey -in k"), openssl("pkey -in k -pubout")
	scalar, point := hex.EncodeToString([]byte(sec1[7:39])), hex.EncodeToString([]byte(spki[len(spki)-65:]))
	sum := sm3.Sum([]byte(spki[len(spki)-65:]))
	id := hex.EncodeToString(sum[:16])
	encrypt := func(options string) string { return openssl("pkcs8 -topk8 -in k -passout pass:secret " + options) }

	forms := []struct{ name, saved, want string }{
		{"with-parameters", withParameters, id},
		{"pkcs8", pkcs8, id},
		{"pkcs8-der", openssl("pkcs8 -topk8 -nocrypt -in k -outform DER"), id},
		{"sec1", openssl("ec -in k"), id},
		{"sec1-der", sec1, id},
		{"explicit-curve", openssl("ec -in k -param_enc explicit"), id},
		{"notepad", "\ufeff " + strings.ReplaceAll(pkcs8, "\n", " \r\n\r\n"), id},
		{"both-halves", public + pkcs8, id},
		{"hex", " " + strings.ToUpper(scalar) + "\r\n", id},
		{"big-integer", "00" + scalar, id},
		{"base64", base64.StdEncoding.EncodeToString([]byte(sec1)), id},
		{"aes", encrypt("-v2 aes-256-cbc"), id},
		{"sm4", encrypt("-v2 sm4-cbc -v2prf hmacWithSHA1 -outform DER"), id},
		{"spki.pub", public, id},
		{"der.pub", spki, id},
		{"base64.pub", base64.StdEncoding.EncodeToString([]byte(spki)), id},
		{"130.pub", point, id},
		{"128.pub", strings.ToUpper(point[2:]), id},
		{"utf16.pub", "\xff\xfe" + strings.Join(strings.Split(point, ""), "\x00") + "\x00", id},
		{"certificate.pub", openssl("req -x509 -key k -sm3 -subj /CN=bank"), id},

		{"no-password", encrypt("-v2 aes-128-cbc"), "no password was given"},
		{"other-password", openssl("pkcs8 -topk8 -in k -passout pass:other"), "wrong password"},
		{"des", encrypt("-v2 des3"), "convert it with openssl"},
		{"legacy", openssl("ec -in k -aes128 -passout pass:secret"), "legacy PEM encryption"},
		{"public", public, "a private key is needed"},
		{"public-hex", point, "a private key is needed"},
		{"private.pub", pkcs8, "a public key is needed"},
		{"two.pub", public + public, "there are 2 keys"},
		{"p256-sec1", openssl("ec -in p256"), "prime256v1, not SM2"},
		{"p256-explicit", openssl("ec -in p256 -param_enc explicit"), "curve is not SM2"},
		{"p256.pub", openssl("pkey -in p256 -pubout"), "prime256v1, not SM2"},
		{"rsa", openssl("genrsa 512"), "RSA, not SM2"},
		{"off-curve.pub", point[:66] + point[2:66], "not on the SM2 curve"},
		{"zero", strings.Repeat("0", 64), "out of range"},
		{"short", scalar[1:], "63 hex digits"},
		{"halves-differ", sec1[:7] + string(sum[:]) + sec1[39:], "halves differ"},
		{"cut", pkcs8[:100], "damaged"},
		{"empty", "\r\n", "empty"},
	}
	args := []string{"qifeng.partner.KeyIds", "secret"}
	for _, form := range forms {
		args = append(args, folder.Write(form.name, form.saved))
	}
	lines := strings.Split(j.start(t, args...).expectExit(t, 0, "").stdout.String(), "\n")
	for i, form := range forms {
		if got := strings.TrimPrefix(lines[i], folder.Path(form.name)); !strings.Contains(got, form.want) {
			t.Errorf("%s gave %q, want %q", form.name, got, form.want)
		}
	}
}
