//go:build cgo && linux

package hsmpool_test

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"errors"
	"strings"
	"sync/atomic"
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

// watched counts what a device is asked. With blame, that is its error for every ciphertext that it cannot decrypt.
type watched struct {
	hsmpool.Device
	blame          error
	sessions, bads atomic.Int32
}

type watchedSession struct {
	hsmpool.DecryptingSession
	device *watched
}

func (w *watched) OpenSession() (hsmpool.Session, error) {
	w.sessions.Add(1)
	session, err := w.Device.OpenSession()
	if err != nil {
		return nil, err
	}
	return watchedSession{session.(hsmpool.DecryptingSession), w}, nil
}

func (s watchedSession) Decrypt(input []byte) ([]byte, error) {
	plaintext, err := s.DecryptingSession.Decrypt(input)
	if err != nil {
		s.device.bads.Add(1)
		err = cmp.Or(s.device.blame, err)
	}
	return plaintext, err
}

func TestABadCiphertextIsRefusedAtOnceAndCostsNoSessionOrDevice(t *testing.T) {
	for name, c := range map[string]struct {
		driver driver
		blame  error
		calls  int32
	}{
		"pkcs11": {pkcs11Decrypting(hsmpool.C1C3C2), nil, 1}, "sdf": {sdfDecrypting, nil, 1},
		"a device that blames itself": {pkcs11Decrypting(hsmpool.ASN1), hsmpool.ErrDeviceLost, 2},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			member := simulate(t, c.driver, simulator.Settings{}).Member
			device := &watched{Device: member.Device, blame: c.blame}
			member.Device = device
			decrypter := testkit.Must(hsmpool.OpenDecrypter(public, hsmpool.PoolOptions{Logger: new(testkit.Log).Logger()}, member))
			defer decrypter.Close()
			sessions := device.sessions.Load()
			good := testkit.Must(sm2.Encrypt(rand.Reader, public.Point(), []byte("a secret"), nil))
			for _, at := range []int{1, 70, len(good) - 1} { // the point, which reaches no device; the hash; the data
				bad := bytes.Clone(good)
				bad[at] ^= 1
				if got, err := decrypter.Decrypt(nil, bad, nil); got != nil || !errors.Is(err, hsmpool.ErrCiphertext) {
					t.Errorf("with byte %d changed, got %q, %v", at, got, err)
				}
			}
			if got, err := decrypter.Decrypt(nil, good, nil); string(got) != "a secret" {
				t.Errorf("got %q, %v", got, err)
			}
			if calls, opened := device.bads.Load(), device.sessions.Load()-sessions; calls != 2*c.calls || opened != 0 {
				t.Errorf("two bad ciphertexts were tried %d times, and cost %d sessions", calls, opened)
			}
		})
	}
}

// A brittle device loses each session that is given a bad ciphertext, and says that it is lost itself.
type brittle struct {
	hsmpool.Device
	connects, broken atomic.Int32
}

type brittleSession struct {
	hsmpool.DecryptingSession
	device *brittle
	broken bool
}

func (b *brittle) Connect() error {
	b.connects.Add(1)
	return b.Device.Connect()
}

func (b *brittle) OpenSession() (hsmpool.Session, error) {
	session, err := b.Device.OpenSession()
	if err != nil {
		return nil, err
	}
	return &brittleSession{DecryptingSession: session.(hsmpool.DecryptingSession), device: b}, nil
}

func (s *brittleSession) Decrypt(input []byte) ([]byte, error) {
	if !s.broken {
		if plaintext, err := s.DecryptingSession.Decrypt(input); err == nil {
			return plaintext, nil
		}
		s.broken = true
		s.device.broken.Add(1)
	}
	return nil, hsmpool.ErrDeviceLost
}

func TestACiphertextThatBreaksSessionsTakesNoDeviceOut(t *testing.T) {
	t.Parallel()
	member := simulate(t, pkcs11Decrypting(hsmpool.C1C3C2), simulator.Settings{}).Member
	device := &brittle{Device: member.Device}
	member.Device = device
	decrypter := testkit.Must(hsmpool.OpenDecrypter(public, hsmpool.PoolOptions{Patience: 5 * time.Second, Logger: new(testkit.Log).Logger()}, member))
	defer decrypter.Close()
	good := testkit.Must(sm2.Encrypt(rand.Reader, public.Point(), []byte("a secret"), nil))
	bad := bytes.Clone(good)
	bad[70] ^= 1
	if _, err := decrypter.Decrypt(nil, bad, nil); !errors.Is(err, hsmpool.ErrCiphertext) {
		t.Errorf("got %v", err)
	}
	for range member.Sessions + 1 {
		if got, err := decrypter.Decrypt(nil, good, nil); string(got) != "a secret" {
			t.Errorf("got %q, %v", got, err)
		}
	}
	if broken, connects := device.broken.Load(), device.connects.Load(); broken != 2 || connects != 1 {
		t.Errorf("it broke %d sessions, and the device was connected %d times", broken, connects)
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
