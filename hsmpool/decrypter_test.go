//go:build cgo && linux

package hsmpool_test

import (
	"crypto/rand"
	"strings"
	"testing"
	"time"

	"github.com/emmansun/gmsm/sm2"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/hsmpool/pkcs11"
	"github.com/qifeng-gateway/qifeng/hsmpool/sdf"
	"github.com/qifeng-gateway/qifeng/hsmpool/simulator"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

func pkcs11Decrypting(input hsmpool.Input) driver {
	return pkcs11Driver(pkcs11.Dialect{Mechanism: simulator.DecryptMechanism, KeyType: 0x80000004, Form: hsmpool.Form{Input: input}})
}

func sdfDecrypting(library, pin string) (hsmpool.Device, hsmpool.Form) {
	return testkit.Must(sdf.Load(sdf.Config{Library: library, KeyIndex: simulator.KeyIndex, Password: pin, Decrypts: true})), hsmpool.Form{Input: hsmpool.C1C3C2}
}

func TestASimulatedDeviceDecryptsAlsoAfterLosingItsSessions(t *testing.T) {
	for name, c := range map[string]struct {
		driver driver
		width  int
	}{"pkcs11": {pkcs11Decrypting(hsmpool.C1C3C2), 0}, "pkcs11 asn1": {pkcs11Decrypting(hsmpool.ASN1), 0}, "sdf 64": {sdfDecrypting, 64}, "sdf 32": {sdfDecrypting, 32}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := simulate(t, c.driver, simulator.Settings{FieldWidth: c.width})
			decrypter := testkit.Must(hsmpool.OpenDecrypter(public, hsmpool.PoolOptions{Patience: 20 * time.Second, Logger: new(testkit.Log).Logger()}, d.Member))
			defer decrypter.Close()
			for _, secret := range []string{"the first secret", "and another one."} {
				ciphertext := testkit.Must(sm2.Encrypt(rand.Reader, public.Point(), []byte(secret), sm2.NewPlainEncrypterOpts(sm2.MarshalUncompressed, sm2.C1C3C2)))
				if got, err := decrypter.Decrypt(nil, ciphertext, nil); string(got) != secret {
					t.Errorf("got %q, %v", got, err)
				}
				d.Inject(simulator.DropSessions)
			}
			if _, err := decrypter.Decrypt(nil, []byte{4, 1}, nil); err == nil || d.Stats().Signatures > 0 {
				t.Errorf("got %v for a short ciphertext, and %d signatures", err, d.Stats().Signatures)
			}
		})
	}
}

func TestADeviceThatCannotDecryptStopsTheStart(t *testing.T) {
	t.Parallel()
	other := testkit.Must(envelope.NewPublicKey(testkit.Must(sm2.GenerateKey(rand.Reader)).Public()))
	for input, key := range map[hsmpool.Input]*envelope.PublicKey{hsmpool.C1C2C3: public, hsmpool.C1C3C2: other} {
		_, err := hsmpool.OpenDecrypter(key, hsmpool.PoolOptions{}, simulate(t, pkcs11Decrypting(input), simulator.Settings{}).Member)
		if err == nil || !strings.Contains(err.Error(), "does not decrypt "+string(input)) {
			t.Errorf("%s: got %v", input, err)
		}
	}
}
