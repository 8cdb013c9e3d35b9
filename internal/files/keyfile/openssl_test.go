package keyfile_test

import (
	"encoding/base64"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/files/keyfile"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

func openssl(t *testing.T, input, args string) string {
	t.Helper()
	_, err := exec.LookPath("openssl")
	testkit.Need(t, "openssl", err)
	output, err := exec.Command("openssl", strings.Fields(strings.ReplaceAll(args, "IN", save(t, input)))...).Output()
	if err != nil {
		t.Fatalf("openssl %s: %v", args, err)
	}
	return string(output)
}

func TestEveryFormGivesTheSameKey(t *testing.T) {
	pkcs8 := openssl(t, "", "genpkey -algorithm SM2")
	key := testkit.Must(keyfile.Parse([]byte(pkcs8), ""))
	number := testkit.Must(key.Private.ECDH()).Bytes()
	point := testkit.Must(key.Private.ECDH()).PublicKey().Bytes()
	spki, certificate := openssl(t, pkcs8, "pkey -in IN -pubout -outform DER"), openssl(t, pkcs8, "req -new -x509 -key IN -sm3 -subj /CN=a")
	compressed := openssl(t, pkcs8, "ec -in IN -conv_form compressed")
	shortSPKI := openssl(t, pkcs8, "ec -in IN -conv_form compressed -pubout -outform DER")
	shortPoint := []byte(shortSPKI[len(shortSPKI)-33:])
	base64Of := base64.StdEncoding.EncodeToString
	for text, want := range map[string]string{
		openssl(t, pkcs8, "ec -in IN"):                                                     "private SEC1 in PEM",
		openssl(t, pkcs8, "ec -in IN -outform DER"):                                        "private SEC1 in DER",
		openssl(t, pkcs8, "ec -in IN -aes128 -passout pass:口令"):                            "private SEC1 in PEM",
		openssl(t, pkcs8, "pkcs8 -topk8 -in IN -passout pass:口令"):                          "private encrypted PKCS#8 in PEM",
		openssl(t, pkcs8, "pkcs8 -topk8 -in IN -v2 sm4-cbc -passout pass:口令 -outform DER"): "private encrypted PKCS#8 in DER",
		strings.ReplaceAll(pkcs8, "\n", " "):                                               "private PKCS#8 in PEM",
		strings.ReplaceAll(pkcs8, "\n", `\r\n`):                                            "private PKCS#8 in PEM",
		certificate + pkcs8:                                                                "private PKCS#8 in PEM",
		fmt.Sprintf("\ufeff% X\r\n\r\n", number):                                           "private a bare number in hex",
		fmt.Sprintf("00%x", number):                                                        "private a bare number in hex",
		base64Of(number):                                                                   "private a bare number in base64",
		spki:                                                                               "public SPKI in DER",
		fmt.Sprintf("%x", spki):                                                            "public SPKI in hex",
		" " + base64Of([]byte(spki)) + "\r\n":                                              "public SPKI in base64",
		compressed:                                                                         "private SEC1 in PEM",
		shortSPKI:                                                                          "public SPKI with a compressed point in DER",
		openssl(t, compressed, "req -new -x509 -key IN -sm3 -subj /CN=a"):                  "public a certificate with a compressed point in PEM",
		fmt.Sprintf("%X", shortPoint):                                                      "public a compressed point in hex",
		base64Of(shortPoint):                                                               "public a compressed point in base64",
		certificate:                                                                        "public a certificate in PEM",
		fmt.Sprintf("0x%X", point):                                                         "public a bare point in hex",
		strings.ReplaceAll(fmt.Sprintf("% x", point[1:]), " ", ":"):                        "public a bare point in hex",
	} {
		got, err := keyfile.Parse([]byte(text), "口令")
		if kind := map[bool]string{true: "private ", false: "public "}[got.Private != nil]; err != nil || kind+got.Form != want || got.Public.ID() != key.Public.ID() {
			t.Errorf("%s: got %s, %v", want, got.Form, err)
		}
	}
}

func TestPasswordsAndOtherCurvesAreNamed(t *testing.T) {
	private, _ := generate(t)
	encrypted := openssl(t, private, "pkcs8 -topk8 -in IN -passout pass:right")
	for _, c := range [][3]string{
		{encrypted, "", "protected by a password"},
		{encrypted, "wrong", "does not open with this password"},
		{openssl(t, private, "ec -in IN -aes128 -passout pass:right"), "wrong", "does not open with this password"},
		{openssl(t, private, "pkcs8 -topk8 -in IN -v1 PBE-SHA1-3DES -passout pass:right"), "right", "in a way that cannot be read"},
		{openssl(t, "", "ecparam -name secp256k1 -genkey"), "", "a secp256k1 key"},
		{openssl(t, "", "ecparam -name prime256v1 -genkey"), "", "a P-256 key"},
		{openssl(t, openssl(t, "", "ecparam -name prime256v1 -genkey"), "ec -in IN -conv_form compressed -pubout"), "", "a P-256 key"},
		{openssl(t, "", "genrsa 1024"), "", "an RSA key"},
	} {
		if _, err := keyfile.ParsePrivate([]byte(c[0]), c[1]); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("got %v, want %q", err, c[2])
		}
	}
	if _, err := keyfile.ParsePublic([]byte(encrypted)); err == nil || !strings.Contains(err.Error(), "holds a private key") {
		t.Errorf("got %v", err)
	}
	t.Setenv(keyfile.PasswordVariable, "right")
	ours := testkit.Must(keyfile.EncodePrivate(testkit.Must(keyfile.Private(save(t, encrypted))), "new"))
	if got := openssl(t, string(ours), "pkey -in IN -passin pass:new -pubout"); got != openssl(t, private, "pkey -in IN -pubout") {
		t.Errorf("openssl read %s", got)
	}
}
