package bench

import (
	"cmp"
	"crypto/rand"
	"errors"
	"os"
	"runtime"
	"time"

	"github.com/emmansun/gmsm/sm2"
)

// verificationCost returns the CPU µs of one SM2 verification. It asks gmsm
// directly, so that tuning the gateway does not move the yardstick.
func verificationCost() (float64, error) {
	key, err := sm2.GenerateKey(rand.Reader)
	if err != nil {
		return 0, err
	}
	message := []byte("a request")
	signature, err := key.Sign(rand.Reader, message, sm2.DefaultSM2SignerOpts)
	if err != nil {
		return 0, err
	}
	runtime.GC() // or the load's garbage would be collected on this account
	before, beforeErr := usageOf(os.Getpid())
	count := 0
	for start := clock(); count == 0 || clock()-start < 50*time.Millisecond; count++ {
		if !sm2.VerifyASN1WithSM2(&key.PublicKey, nil, message, signature) {
			return 0, errors.New("a fresh SM2 signature does not verify")
		}
	}
	after, afterErr := usageOf(os.Getpid())
	return microseconds(after.cpu-before.cpu) / float64(count), cmp.Or(beforeErr, afterErr)
}

func microseconds(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }
