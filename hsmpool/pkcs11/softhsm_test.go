//go:build cgo

package pkcs11

import (
	"crypto/ecdsa"
	"crypto/rand"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/emmansun/gmsm/sm2"
	p11 "github.com/miekg/pkcs11"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/hsmpool/internal/driver"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

const softHSM = "/usr/lib/softhsm/libsofthsm2.so"

// SoftHSM has no SM2, but signs ECDSA on its curve.
var (
	ecdsaDialect = Dialect{p11.CKM_ECDSA, p11.CKK_EC, hsmpool.Form{Input: hsmpool.Digest, Output: hsmpool.Raw}}
	sm2Curve     = []byte{0x06, 0x08, 0x2A, 0x81, 0x1C, 0xCF, 0x55, 0x01, 0x82, 0x2D}
)

// softTokens makes a token with one key for each label.
func softTokens(t *testing.T, labels ...string) (configs []Config, keys []*envelope.PublicKey) {
	_, moduleErr := os.Stat(softHSM)
	_, toolErr := exec.LookPath("softhsm2-util")
	testkit.Need(t, "SoftHSM2", errors.Join(moduleErr, toolErr))
	conf := filepath.Join(t.TempDir(), "softhsm2.conf")
	check(t, os.WriteFile(conf, []byte("directories.tokendir = "+t.TempDir()+"\nlog.level = ERROR\n"), 0o600))
	t.Setenv("SOFTHSM2_CONF", conf)

	for _, label := range labels {
		check(t, exec.Command("softhsm2-util", "--init-token", "--free", "--label", label, "--pin", testkit.PIN, "--so-pin", "officer").Run())
		config := Config{Module: softHSM, Token: label, Key: "seal", PIN: testkit.PIN, Dialect: ecdsaDialect}
		d := testkit.Must(load(config))
		check(t, d.Connect())
		writable := testkit.Must(d.module.OpenSession(uint(d.slot.Load()), p11.CKF_SERIAL_SESSION|p11.CKF_RW_SESSION))
		s := &session{d, writable}
		check(t, s.login())
		both := []*p11.Attribute{p11.NewAttribute(p11.CKA_TOKEN, true), p11.NewAttribute(p11.CKA_LABEL, config.Key)}
		_, private, err := d.module.GenerateKeyPair(writable, []*p11.Mechanism{p11.NewMechanism(p11.CKM_EC_KEY_PAIR_GEN, nil)},
			append(both[:2:2], p11.NewAttribute(p11.CKA_EC_PARAMS, sm2Curve)), append(both[:2:2], p11.NewAttribute(p11.CKA_SIGN, true)))
		check(t, err)
		configs, keys = append(configs, config), append(keys, s.publicKey(private))
		d.Disconnect()
	}
	return configs, keys
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func connect(t *testing.T, config Config) *device {
	d := testkit.Must(load(config))
	check(t, d.Connect())
	t.Cleanup(d.Disconnect)
	return d
}

func signs(s *session, key *envelope.PublicKey) error {
	digest := []byte(rand.Text() + "123456")
	output, err := s.Sign(digest)
	if err == nil && !ecdsa.VerifyASN1(key.Point(), digest, envelope.Signature(output).DER()) {
		return errors.New("signed with another key")
	}
	return err
}

func TestSoftHSMFailsTheSelfTestAsPlainECDSA(t *testing.T) {
	configs, keys := softTokens(t, "a")
	member := hsmpool.Member{Name: "soft", Device: testkit.Must(Load(configs[0])), Form: ecdsaDialect.Form, Sessions: 2}
	if _, err := hsmpool.OpenPool(keys[0], hsmpool.PoolOptions{}, member); err == nil || !strings.Contains(err.Error(), "plain ECDSA") {
		t.Errorf("got %v", err)
	}
	found := testkit.Must(Keys(configs[0], nil))
	if len(found) != 1 || found[0].Type != p11.CKK_EC || len(found[0].Trials) != 1 || !strings.Contains(found[0].Trials[0].Err.Error(), "plain ECDSA") {
		t.Errorf("the probe found %+v", found)
	}
}

func TestSoftHSMSessionsAndLogin(t *testing.T) {
	configs, keys := softTokens(t, "a")
	d, key := connect(t, configs[0]), keys[0]
	var sessions []*session
	for range 8 {
		sessions = append(sessions, testkit.Must(d.openSession()))
	}
	allSign := func(after string) {
		var signers sync.WaitGroup
		for _, s := range sessions {
			signers.Go(func() {
				if err := signs(s, key); err != nil {
					t.Errorf("after %s: %v", after, err)
				}
			})
		}
		signers.Wait()
	}
	allSign("opening")
	check(t, d.module.Logout(sessions[0].handle))
	allSign("a logout")
	check(t, d.module.Logout(sessions[0].handle))
	check(t, d.module.Login(sessions[0].handle, p11.CKU_USER, testkit.PIN))
	allSign("another's logout and login, which leaves the key's handle invalid")

	for _, s := range sessions {
		s.Close()
	}
	last := testkit.Must(d.openSession())
	check(t, signs(last, key)) // closing them all logged out

	check(t, d.module.CloseAllSessions(uint(d.slot.Load())))
	if err := signs(last, key); err == nil || errors.Is(err, hsmpool.ErrDeviceLost) {
		t.Errorf("a closed session gave %v, which should cost only itself", err)
	}
	last = testkit.Must(d.openSession())
	check(t, d.module.Finalize())
	if err := signs(last, key); !errors.Is(err, hsmpool.ErrDeviceLost) {
		t.Errorf("a finalised module gave %v", err)
	}
	last.Close()
	d.Disconnect()
	check(t, d.Connect())
	check(t, signs(testkit.Must(d.openSession()), key))
}

func TestSoftHSMTokensShareAModule(t *testing.T) {
	configs, keys := softTokens(t, "a", "b")
	a, b := connect(t, configs[0]), connect(t, configs[1])
	inA, inB := testkit.Must(a.openSession()), testkit.Must(b.openSession())
	check(t, errors.Join(signs(inA, keys[0]), signs(inB, keys[1])))
	inA.Close()
	a.Disconnect()
	check(t, signs(inB, keys[1]))

	configs[0].PIN = "mistyped"
	if err := signs(testkit.Must(connect(t, configs[0]).openSession()), keys[0]); !errors.Is(err, hsmpool.ErrPIN) {
		t.Errorf("a wrong PIN gave %v", err)
	}
	configs[0].Token = "c"
	missing := testkit.Must(load(configs[0]))
	defer missing.Disconnect()
	if err := missing.Connect(); !errors.Is(err, hsmpool.ErrDeviceLost) || !strings.Contains(err.Error(), `"b"`) {
		t.Errorf("a missing token gave %v", err)
	}
}

func TestSoftHSMDoesNotJudgeAPINWhileLoggedIn(t *testing.T) {
	configs, keys := softTokens(t, "a")
	running := testkit.Must(connect(t, configs[0]).openSession())
	check(t, signs(running, keys[0]))
	check(t, signs(testkit.Must(connect(t, configs[0]).openSession()), keys[0]))

	configs[0].PIN = rand.Text()
	changed := testkit.Must(connect(t, configs[0]).openSession())
	if err := signs(changed, keys[0]); !errors.Is(err, errPINUntested) {
		t.Errorf("another PIN gave %v", err)
	}
	check(t, signs(running, keys[0]))

	check(t, running.module.Logout(running.handle))
	if err := signs(changed, keys[0]); !errors.Is(err, hsmpool.ErrPIN) {
		t.Errorf("after a logout, it gave %v", err)
	}
}

func TestPointsComeInThreeLengths(t *testing.T) {
	key := testkit.Must(sm2.GenerateKey(rand.Reader))
	point := testkit.Must(sm2.PublicKeyToECDH(&key.PublicKey)).Bytes()
	for _, value := range [][]byte{point[1:], point, append([]byte{0x04, 0x41}, point...)} {
		if got := parsePoint(value); got == nil || !got.Point().Equal(key.Public()) {
			t.Errorf("%d bytes were not read", len(value))
		}
	}
	if parsePoint(point[2:]) != nil || parsePoint(make([]byte, 64)) != nil {
		t.Error("read what is not a point")
	}
}

func TestAFailedLoginIsWeighedByTheTokensFlags(t *testing.T) {
	const low, final, locked = p11.CKF_USER_PIN_COUNT_LOW, p11.CKF_USER_PIN_FINAL_TRY, p11.CKF_USER_PIN_LOCKED
	for i, c := range []struct {
		code          p11.Error
		before, after uint
		want          error
	}{
		{p11.CKR_FUNCTION_FAILED, 0, 0, driver.ErrUncounted},
		{p11.CKR_DEVICE_ERROR, low, low, hsmpool.ErrPINInDoubt},
		{p11.CKR_FUNCTION_FAILED, 0, low, hsmpool.ErrPIN},
		{p11.CKR_GENERAL_ERROR, low, low | final, hsmpool.ErrPIN},
		{p11.CKR_FUNCTION_FAILED, locked, locked, hsmpool.ErrPIN},
		{p11.CKR_HOST_MEMORY, low, low, hsmpool.ErrDeviceLost},
		{p11.CKR_HOST_MEMORY, 0, low, hsmpool.ErrPIN},
	} {
		if err := weighLogin(classifyLogin(c.code), c.before, c.after); !errors.Is(err, c.want) || errors.Is(err, hsmpool.ErrPIN) == errors.Is(err, hsmpool.ErrDeviceLost) {
			t.Errorf("%d: got %v, want %v", i, err, c.want)
		}
	}
}
