package hsmpool_test

import (
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"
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

var (
	bankKey = testkit.Must(sm2.GenerateKey(rand.Reader))
	public  = testkit.Must(envelope.NewPublicKey(bankKey.Public()))
)

const sessions = 4

// A device is a simulated one, behind a real driver.
type device struct {
	*simulator.Device
	hsmpool.Member
}

// A driver loads a simulated device's library, to log in with the given PIN.
type driver func(library, pin string) (hsmpool.Device, hsmpool.Form)

func pkcs11Driver(dialect pkcs11.Dialect) driver {
	return func(library, pin string) (hsmpool.Device, hsmpool.Form) {
		return testkit.Must(pkcs11.Load(pkcs11.Config{Module: library, Token: simulator.TokenLabel, Key: simulator.KeyLabel, PIN: pin, Dialect: dialect})), dialect.Form
	}
}

func sdfDriver(library, pin string) (hsmpool.Device, hsmpool.Form) {
	return testkit.Must(sdf.Load(sdf.Config{Library: library, KeyIndex: simulator.KeyIndex, Password: pin})), sdf.Form()
}

func bothDrivers(t *testing.T, test func(*testing.T, driver)) {
	for name, d := range map[string]driver{"pkcs11": pkcs11Driver(pkcs11.Presets()["sansec"]), "sdf": sdfDriver} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, d)
		})
	}
}

func simulate(t *testing.T, load driver, settings simulator.Settings) *device {
	if settings.Key == nil {
		settings.Key = bankKey
	}
	d := &device{testkit.Simulate(t, settings), hsmpool.Member{Name: "d", Sessions: sessions, Timeout: 500 * time.Millisecond}}
	d.Member.Device, d.Form = load(d.Library(), testkit.PIN)
	return d
}

func open(t *testing.T, options hsmpool.PoolOptions, devices ...*device) (*hsmpool.Pool, error) {
	var members []hsmpool.Member
	for _, d := range devices {
		members = append(members, d.Member)
	}
	if options.Logger == nil {
		options.Logger = new(testkit.Log).Logger()
	}
	pool, err := hsmpool.OpenPool(public, options, members...)
	if err == nil {
		t.Cleanup(pool.Close)
	}
	return pool, err
}

func mustOpen(t *testing.T, devices ...*device) *hsmpool.Pool {
	return testkit.Must(open(t, hsmpool.PoolOptions{Patience: 20 * time.Second}, devices...))
}

func sign(pool *hsmpool.Pool) error {
	message := []byte(strings.Repeat(rand.Text(), 5))
	signature, err := pool.Sign(message)
	if err == nil && !public.Verify(message, signature) {
		return errors.New("a wrong signature was let through")
	}
	return err
}

// load keeps callers signing until the test ends, and fails it if any of them
// fails. progress waits until they have got further.
func load(t *testing.T, pool *hsmpool.Pool, callers int) (progress func()) {
	var signed atomic.Int64
	var running sync.WaitGroup
	for range callers {
		running.Go(func() {
			for ; t.Context().Err() == nil; signed.Add(1) {
				if err := sign(pool); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	t.Cleanup(running.Wait)
	return func() {
		t.Helper()
		goal := signed.Load() + 40
		testkit.Eventually(t, "more is signed", func() bool { return signed.Load() >= goal })
	}
}

func TestRecoveryWithoutARestart(t *testing.T) {
	bothDrivers(t, func(t *testing.T, driver driver) {
		d := simulate(t, driver, simulator.Settings{Latency: 2 * time.Millisecond})
		pool := mustOpen(t, d)
		progress := load(t, pool, 2*sessions)
		for _, fault := range []simulator.Fault{simulator.DropSessions, simulator.LogOut, simulator.HangOne} {
			d.Inject(fault)
			progress()
		}
		for _, fault := range []simulator.Fault{simulator.Vanish, simulator.WrongSignatures, simulator.Hang} {
			d.Inject(fault)
			testkit.Eventually(t, fmt.Sprint(fault, " takes the device out"), func() bool { return errors.Is(pool.Ready(), hsmpool.ErrUnavailable) })
			d.Inject(simulator.Recover)
			progress()
			testkit.Eventually(t, "all sessions are back", func() bool { return d.Stats().Sessions == sessions })
		}
		if stats := d.Stats(); stats.FinalisedUnderCall+stats.WrongPINs > 0 {
			t.Errorf("got %+v", stats)
		}
	})
}

func TestSessionsShareOneLogin(t *testing.T) {
	d := simulate(t, pkcs11Driver(pkcs11.Presets()["sansec"]), simulator.Settings{Latency: 2 * time.Millisecond})
	progress := load(t, mustOpen(t, d), sessions)
	progress()
	d.Inject(simulator.LogOut)
	if progress(); d.Stats().Logins != 2 {
		t.Errorf("got %+v", d.Stats())
	}
}

func TestFailoverAndLeastBusyRouting(t *testing.T) {
	bothDrivers(t, func(t *testing.T, driver driver) {
		slow, quick := simulate(t, driver, simulator.Settings{Latency: 100 * time.Millisecond}), simulate(t, driver, simulator.Settings{Latency: time.Millisecond})
		pool := mustOpen(t, slow, quick)
		progress := load(t, pool, sessions)
		progress()
		if progress(); 2*slow.Stats().Signatures > quick.Stats().Signatures {
			t.Errorf("the slow device made %d signatures, and the quick one %d", slow.Stats().Signatures, quick.Stats().Signatures)
		}
		for _, fault := range []simulator.Fault{simulator.Vanish, simulator.WrongSignatures, simulator.Hang} {
			slow.Inject(fault)
			if progress(); pool.Ready() != nil {
				t.Errorf("%s on one device made the pool unavailable", fault)
			}
			slow.Inject(simulator.Recover)
			testkit.Eventually(t, "it is back", func() bool { return slow.Stats().Sessions == sessions })
		}
		quick.Inject(simulator.Vanish)
		progress()
	})
}

func TestHungCallsFreeTheirCallersAndCannotPileUp(t *testing.T) {
	bothDrivers(t, func(t *testing.T, driver driver) {
		d := simulate(t, driver, simulator.Settings{})
		d.Timeout = 150 * time.Millisecond
		pool := testkit.Must(open(t, hsmpool.PoolOptions{Patience: 200 * time.Millisecond}, d))
		d.Inject(simulator.Hang)
		var callers sync.WaitGroup
		for range 300 {
			callers.Go(func() {
				if err := sign(pool); !errors.Is(err, hsmpool.ErrUnavailable) {
					t.Errorf("got %v", err)
				}
			})
		}
		callers.Wait()
		time.Sleep(3 * time.Second) // for the pool's own attempts to add up
		if stats := d.Stats(); stats.Calls < sessions || stats.Calls > 2*sessions+8 || stats.FinalisedUnderCall > 0 {
			t.Errorf("got %+v", stats)
		}
		d.Inject(simulator.Recover)
		testkit.Eventually(t, "it signs again", func() bool { return sign(pool) == nil })
	})
}

func TestWrongPINIsTriedOnce(t *testing.T) {
	bothDrivers(t, func(t *testing.T, driver driver) {
		d := simulate(t, driver, simulator.Settings{})
		for range 3 { // as for several keys in one token
			d.Member.Device, _ = driver(d.Library(), "mistyped")
			if _, err := open(t, hsmpool.PoolOptions{}, d); !errors.Is(err, hsmpool.ErrPIN) || strings.Contains(err.Error(), "mistyped") {
				t.Errorf("got %v", err)
			}
		}

		d.Member.Device, _ = driver(d.Library(), testkit.PIN)
		var log testkit.Log
		pool := testkit.Must(open(t, hsmpool.PoolOptions{Patience: 200 * time.Millisecond, Logger: log.Logger()}, d))
		d.Inject(simulator.ChangePIN)
		d.Inject(simulator.LogOut)
		var callers sync.WaitGroup
		for range 4 * sessions {
			callers.Go(func() { _ = sign(pool) })
		}
		callers.Wait()
		log.Await(t, "the PIN is refused")
		d.Inject(simulator.Recover)
		time.Sleep(time.Second)
		if d.Stats().WrongPINs != 2 || pool.Ready() == nil || strings.Contains(log.String(), testkit.PIN) {
			t.Errorf("got %+v, %v, and the log\n%s", d.Stats(), pool.Ready(), &log)
		}
	})
}

// spoilLogins opens a pool, and returns once a simulated device with these faults has been taken out of it.
func spoilLogins(t *testing.T, d *device, faults ...simulator.Fault) (*hsmpool.Pool, *testkit.Log) {
	log := new(testkit.Log)
	pool := testkit.Must(open(t, hsmpool.PoolOptions{Patience: 200 * time.Millisecond, Logger: log.Logger()}, d))
	for _, fault := range append(faults, simulator.LogOut) {
		d.Inject(fault)
	}
	log.Await(t, "the device is out")
	return pool, log
}

func TestAFailedLoginIsNotAWrongPIN(t *testing.T) {
	for _, fault := range []simulator.Fault{simulator.FailLogins, simulator.NoMemory} {
		t.Run(string(fault), func(t *testing.T) {
			t.Parallel()
			bothDrivers(t, func(t *testing.T, driver driver) {
				d := simulate(t, driver, simulator.Settings{})
				pool, log := spoilLogins(t, d, fault)
				time.Sleep(time.Second) // in which the pool tries three times
				d.Inject(simulator.Recover)
				testkit.Eventually(t, "it signs again", func() bool { return sign(pool) == nil })
				if d.Stats().WrongPINs != 0 || strings.Contains(log.String(), "PIN is refused") {
					t.Errorf("got %+v, and the log\n%s", d.Stats(), log)
				}
			})
		})
	}
}

func TestAVagueRefusalDoesNotLockTheDevice(t *testing.T) {
	t.Parallel()
	for tries, driver := range map[int]driver{1: pkcs11Driver(pkcs11.Presets()["sansec"]), 2: sdfDriver} { // SDF has no flags to go by
		d := simulate(t, driver, simulator.Settings{})
		pool, log := spoilLogins(t, d, simulator.VagueRefusals, simulator.ChangePIN)
		log.Await(t, "the PIN is refused")
		if d.Stats().WrongPINs != tries || pool.Ready() == nil {
			t.Errorf("got %+v, want %d wrong PINs", d.Stats(), tries)
		}
	}
}

func TestAStartSettlesAPINInDoubt(t *testing.T) {
	t.Parallel()
	bothDrivers(t, func(t *testing.T, driver driver) {
		brief, lasting := simulate(t, driver, simulator.Settings{}), simulate(t, driver, simulator.Settings{})
		brief.Inject(simulator.FailLogins)
		time.AfterFunc(hsmpool.DoubtPause/2, func() { brief.Inject(simulator.Recover) })
		if _, err := open(t, hsmpool.PoolOptions{}, brief); err != nil {
			t.Errorf("after a brief fault: %v", err)
		}
		lasting.Inject(simulator.FailLogins)
		if _, err := open(t, hsmpool.PoolOptions{}, lasting); !errors.Is(err, hsmpool.ErrPIN) {
			t.Errorf("under a lasting one: %v", err)
		}
	})
}

func TestTokensLastTryIsLeftAlone(t *testing.T) {
	driver := pkcs11Driver(pkcs11.Presets()["sansec"])
	d := simulate(t, driver, simulator.Settings{})
	for i := range 5 {
		d.Member.Device, _ = driver(d.Library(), fmt.Sprint("guess ", i))
		if _, err := open(t, hsmpool.PoolOptions{}, d); err == nil || strings.Contains(err.Error(), "one try left") != (i >= 2) {
			t.Errorf("got %v", err)
		}
	}
	d.Member.Device, _ = driver(d.Library(), testkit.PIN)
	if _, err := open(t, hsmpool.PoolOptions{}, d); err == nil || d.Stats().WrongPINs != 2 {
		t.Errorf("got %v and %+v", err, d.Stats())
	}
	d.Inject(simulator.Recover)
	mustOpen(t, d)
}

func TestPoolShrinksToTheSessionLimit(t *testing.T) {
	bothDrivers(t, func(t *testing.T, driver driver) {
		d := simulate(t, driver, simulator.Settings{MaxSessions: 2, Latency: time.Millisecond})
		var log testkit.Log
		load(t, testkit.Must(open(t, hsmpool.PoolOptions{Logger: log.Logger()}, d)), sessions)()
		log.Await(t, "using fewer sessions than configured")
	})
}

func TestIdleDeviceIsKnownToBeGoneAndPatienceEnds(t *testing.T) {
	bothDrivers(t, func(t *testing.T, driver driver) {
		d := simulate(t, driver, simulator.Settings{})
		pool := testkit.Must(open(t, hsmpool.PoolOptions{Patience: 100 * time.Millisecond}, d))
		d.Inject(simulator.Vanish)
		testkit.Eventually(t, "the loss is noticed", func() bool { return pool.Ready() != nil })
		if err := sign(pool); !errors.Is(err, hsmpool.ErrUnavailable) {
			t.Errorf("got %v", err)
		}
	})
}

func TestTwoKeysInOneLibraryRecover(t *testing.T) {
	bothDrivers(t, func(t *testing.T, driver driver) {
		first := simulate(t, driver, simulator.Settings{})
		second := *first
		second.Member.Device, _ = driver(first.Library(), testkit.PIN)
		pools := []*hsmpool.Pool{mustOpen(t, first), mustOpen(t, &second)}
		for _, fault := range []simulator.Fault{simulator.Vanish, simulator.Hang} {
			first.Inject(fault)
			testkit.Eventually(t, "both notice", func() bool { return pools[0].Ready() != nil && pools[1].Ready() != nil })
			first.Inject(simulator.Recover)
			if err := errors.Join(sign(pools[0]), sign(pools[1])); err != nil {
				t.Errorf("after %s: %v", fault, err)
			}
		}
	})
}

func TestStartNeedsOneDeviceInReachAndNoneThatIsWrong(t *testing.T) {
	bothDrivers(t, func(t *testing.T, driver driver) {
		good, away := simulate(t, driver, simulator.Settings{}), simulate(t, driver, simulator.Settings{})
		wrong := simulate(t, driver, simulator.Settings{Key: testkit.Must(sm2.GenerateKey(rand.Reader))})
		away.Inject(simulator.Vanish)
		if _, err := open(t, hsmpool.PoolOptions{}, away); !errors.Is(err, hsmpool.ErrDeviceLost) {
			t.Errorf("with none in reach: %v", err)
		}
		if _, err := open(t, hsmpool.PoolOptions{}, good, wrong); err == nil || !strings.Contains(err.Error(), "another key") || good.Stats().Sessions > 0 {
			t.Errorf("with a wrong key: %v, leaving %+v", err, good.Stats())
		}
		mustOpen(t, away, good)
		away.Inject(simulator.Recover)
		testkit.Eventually(t, "the latecomer joins", func() bool { return away.Stats().Sessions == sessions })
	})
}

func TestVerificationCanBeTurnedOff(t *testing.T) {
	d := simulate(t, sdfDriver, simulator.Settings{FieldWidth: 32})
	pool := testkit.Must(open(t, hsmpool.PoolOptions{SkipVerify: true}, d))
	if err := sign(pool); err != nil {
		t.Fatal(err)
	}
	d.Inject(simulator.WrongSignatures)
	if err := sign(pool); err == nil || !strings.Contains(err.Error(), "let through") {
		t.Errorf("got %v", err)
	}
}
