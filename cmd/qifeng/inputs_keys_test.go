package main

import (
	"encoding/asn1"
	"encoding/pem"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/files/keyfile"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

func (s *setup) openssl(input, args string) []byte {
	s.t.Helper()
	_, err := exec.LookPath("openssl")
	testkit.Need(s.t, "openssl", err)
	command := exec.Command("openssl", strings.Fields(args)...)
	command.Stdin = strings.NewReader(input)
	return testkit.Must(command.Output())
}

// encryptedWithSM4 returns a PKCS#8 file of a key, whose password is "right". OpenSSL 3.0 has no identifier
// for HMAC-SM3, so it derives and encrypts, and the file is put together here around what follows the iterations.
func (s *setup) encryptedWithSM4(key string, derivation ...any) string {
	type sequence = []any
	type id = asn1.ObjectIdentifier
	salt, iv := []byte("saltsalt"), []byte("sixteen bytes iv")
	secret := s.openssl("", "kdf -binary -keylen 16 -kdfopt digest:SM3 -kdfopt pass:right -kdfopt salt:saltsalt -kdfopt iter:2048 PBKDF2")
	data := s.openssl(string(s.openssl(key, "pkcs8 -topk8 -nocrypt -outform DER")), fmt.Sprintf("enc -sm4-cbc -K %x -iv %x", secret, iv))
	pbes2 := sequence{sequence{id{1, 2, 840, 113549, 1, 5, 12}, append(sequence{salt, 2048}, derivation...)}, sequence{id{1, 2, 156, 10197, 1, 104, 2}, iv}}
	file := testkit.Must(asn1.Marshal(sequence{sequence{id{1, 2, 840, 113549, 1, 5, 13}, pbes2}, data}))
	return string(pem.EncodeToMemory(&pem.Block{Type: "ENCRYPTED PRIVATE KEY", Bytes: file}))
}

func TestKeysAsOtherToolsWriteThem(t *testing.T) {
	t.Parallel()
	s := initialise(t, newTicker())
	short := strings.Repeat("9c1", 21)
	s.run(0, "", "key", "convert", s.write("whole", "0"+short), "--to", "pem", "-o", s.path("whole.pem"))
	key := s.read("whole.pem")
	spki := s.openssl(key, "ec -conv_form compressed -pubout -outform DER")
	s.write("partner/sign.pub.pem", fmt.Sprintf("%X\r\n", spki[len(spki)-33:]))
	s.write("bank/sign.pub.pem", string(s.openssl(s.read("bank/sign.key.pem"), "ec -conv_form compressed -pubout")))
	s.serve()

	call := func(key, password string, code int, says string) {
		t.Helper()
		s.write("partner/sign.key.pem", key)
		command := exec.Command(testkit.Must(os.Executable()), "call", "-c", s.path("adapter.yaml"), "/http/whole")
		command.Env = append(os.Environ(), keyfile.PasswordVariable+"="+password)
		launchCommand(t, command).expectExit(t, code, says)
	}
	call(short+"\n", "", 0, "")
	call("\ufeff0x"+strings.ToUpper(short)+"\r\n", "", 0, "")
	for _, hmacSM3 := range []asn1.ObjectIdentifier{{1, 2, 156, 10197, 1, 401, 2}, {1, 2, 156, 10197, 1, 401, 3, 1}} {
		call(s.encryptedWithSM4(key, []any{hmacSM3, asn1.NullRawValue}), "right", 0, "")
		withLength := s.encryptedWithSM4(key, 16, []any{hmacSM3})
		call(withLength, "right", 0, "")
		call(withLength, "wrong", 2, "does not open")
	}
}
