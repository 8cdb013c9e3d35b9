package hsmpool_test

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/emmansun/gmsm/smx509"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/hsmpool/pkcs11"
	"github.com/qifeng-gateway/qifeng/hsmpool/simulator"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

func TestWrongDialectStopsTheStartAndSaysWhy(t *testing.T) {
	var settings simulator.Settings
	cases := []struct{ device, configured, says string }{
		{"digest:raw", "digest:raw", ""},
		{"message:der", "message:der", ""},
		{"digest:padded-der", "digest:der", ""},
		{"digest:der", "digest:raw", "it returns DER (output: der)"},
		{"digest:raw", "digest:der", "it returns r || s (output: raw)"},
		{"digest:raw", "message:raw", "it signs its input as the digest (input: digest)"},
		{"message:der", "digest:raw", "it adds Z and hashes by itself (input: message), and returns DER"},
		{"message-no-z:raw", "message:raw", "it hashes with no Z"},
		{"ecdsa:raw", "digest:raw", "it makes plain ECDSA signatures"},
	}
	for i, c := range cases {
		var mechanism simulator.Mechanism
		if err := mechanism.UnmarshalText(fmt.Append(nil, i, ":", c.device)); err != nil {
			t.Fatal(err)
		}
		settings.Mechanisms = append(settings.Mechanisms, mechanism)
	}
	dialect := pkcs11.Presets()["sansec"]
	d := simulate(t, pkcs11Driver(dialect), settings)
	expect := func(says string) {
		t.Helper()
		d.Member.Device, d.Form = pkcs11Driver(dialect)(d.Library(), testkit.PIN)
		pool, err := open(t, hsmpool.PoolOptions{}, d)
		for i := 0; i < 200 && err == nil; i++ { // enough for r or s to have a leading zero
			err = sign(pool)
		}
		if (err == nil) != (says == "") || err != nil && !strings.Contains(err.Error(), says) {
			t.Errorf("%+v: got %v, want %q", dialect, err, says)
		}
	}
	expect("the dialect does not fit this device")
	for i, c := range cases {
		input, output, _ := strings.Cut(c.configured, ":")
		dialect.Mechanism, dialect.Input, dialect.Output = uint(i), hsmpool.Input(input), hsmpool.Output(output)
		expect(c.says)
	}
	dialect.KeyType++
	expect("0 private keys have the label")
}

type sessionFunc func([]byte) ([]byte, error)

func (f sessionFunc) Sign(input []byte) ([]byte, error) { return f(input) }
func (sessionFunc) Close()                              {}

func expectDiagnosis(t *testing.T, session sessionFunc, says string) {
	t.Helper()
	if err := (hsmpool.Form{Input: hsmpool.Message, Output: hsmpool.DER}).SelfTest(session, public); err == nil || !strings.Contains(err.Error(), says) {
		t.Errorf("got %v, want %q", err, says)
	}
}

func TestGarbledOutputIsNamed(t *testing.T) {
	expectDiagnosis(t, func([]byte) ([]byte, error) { return []byte{0x30, 0x7f, 0x02}, nil }, "3 bytes are neither")
}

func TestDeviceThatSignsOnlyShortMessagesFails(t *testing.T) {
	expectDiagnosis(t, func(input []byte) ([]byte, error) { return bankKey.SignWithSM2(rand.Reader, nil, input[:32]) }, "does not verify")
}

func TestOpenSSLsEmptyUserIDIsNamed(t *testing.T) {
	openssl, err := exec.LookPath("openssl")
	testkit.Need(t, "OpenSSL", err)
	keyPath := filepath.Join(t.TempDir(), "key.der")
	if err := os.WriteFile(keyPath, testkit.Must(smx509.MarshalPKCS8PrivateKey(bankKey)), 0o600); err != nil {
		t.Fatal(err)
	}
	sign := func(input []byte) ([]byte, error) {
		command := exec.Command(openssl, "dgst", "-sm3", "-sign", keyPath, "-keyform", "DER", "-sigopt", "distid:")
		command.Stdin = bytes.NewReader(input)
		return command.Output()
	}
	_, err = sign(nil)
	testkit.Need(t, "an OpenSSL with SM2", err)
	expectDiagnosis(t, sign, "empty user ID")
}

func TestDeviceSignsAsACryptoSigner(t *testing.T) {
	signer := hsmpool.AsCryptoSigner(mustOpen(t, simulate(t, sdfDriver, simulator.Settings{})))
	if signature := testkit.Must(envelope.Sign(signer, []byte("m"))); !public.Verify([]byte("m"), signature) {
		t.Error("the signature does not verify")
	}
	if _, err := signer.Sign(nil, make([]byte, 32), nil); err == nil {
		t.Error("signed a digest as if it were a message")
	}
}
