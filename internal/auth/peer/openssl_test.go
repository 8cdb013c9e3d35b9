package peer_test

import (
	"encoding/base64"
	"errors"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/emmansun/gmsm/smx509"

	"github.com/qifeng-gateway/qifeng/internal/auth/peer"
	"github.com/qifeng-gateway/qifeng/internal/config/settings"
	"github.com/qifeng-gateway/qifeng/internal/files/keyfile"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

const caConfig = "[ca]\ndefault_ca = it\n[it]\ndatabase = index\ncrlnumber = number\ndefault_md = sm3\ndefault_crl_days = 1\ncertificate = ca.pem\nprivate_key = ca.key\n"

func TestSM2CertificatesAndCRLsMadeByOpenSSL(t *testing.T) {
	_, err := exec.LookPath("openssl")
	testkit.Need(t, "OpenSSL", err)
	t.Chdir(t.TempDir())
	openssl := func(line string) string {
		t.Helper()
		output, err := exec.Command("openssl", strings.Fields(strings.ReplaceAll(line, "ID", "distid:1234567812345678"))...).CombinedOutput()
		if err != nil {
			t.Fatalf("openssl %s: %v\n%s", line, err, output)
		}
		return strings.TrimSpace(string(output))
	}
	write(t, "ca.conf", []byte(caConfig))
	write(t, "index")
	write(t, "number", []byte("01\n"))
	openssl("genpkey -algorithm SM2 -out ca.key")
	openssl("req -x509 -key ca.key -sm3 -sigopt ID -subj /CN=partners -out ca.pem")
	openssl("genpkey -algorithm SM2 -out agent.key")
	openssl("req -new -key agent.key -sm3 -sigopt ID -utf8 -subj /C=CN/O=示例,Ltd/CN=agent -out agent.csr")
	openssl("x509 -req -in agent.csr -vfyopt ID -CA ca.pem -CAkey ca.key -sm3 -sigopt ID -outform DER -out agent.der")
	openssl("ca -config ca.conf -gencrl -sigopt ID -out empty.crl")
	openssl("ca -config ca.conf -revoke agent.der")
	openssl("ca -config ca.conf -gencrl -sigopt ID -out revoked.crl")

	authorities := testkit.Must(keyfile.Certificates("ca.pem"))
	check := func(crl string, client *smx509.Certificate) (peer.Peer, error) {
		trust := testkit.Must(peer.NewTrust(authorities))
		trust.CRLs = testkit.Must(peer.LoadCRLs(settings.CRLSources{Files: []string{crl}, Reload: reload}, authorities))
		return peer.Settings{Clients: trust}.Peer(peer.Arrival{From: from, Certificate: client.Raw})
	}
	agent := testkit.Must(keyfile.Certificates("agent.der"))[0]
	got, err := check("empty.crl", agent)
	if want := openssl("x509 -in agent.der -noout -subject -nameopt RFC2253,-esc_msb"); err != nil || "subject="+got.Subject != want {
		t.Errorf("got %q, %v; want %q", got.Subject, err, want)
	}
	openssl("dgst -sha256 -binary -out digest agent.der")
	if want := base64.RawURLEncoding.EncodeToString(testkit.Must(os.ReadFile("digest"))); got.Thumbprint != want {
		t.Errorf("got the thumbprint %s, want %s", got.Thumbprint, want)
	}
	if _, err := check("revoked.crl", agent); !errors.Is(err, peer.ErrBadCertificate) || !strings.Contains(err.Error(), "revoked") {
		t.Errorf("got %v", err)
	}
}
