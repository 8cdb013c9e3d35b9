//go:build cgo && linux

package simulator_test

import (
	"crypto/rand"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/emmansun/gmsm/sm2"

	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/hsmpool/sdf"
	"github.com/qifeng-gateway/qifeng/hsmpool/simulator"
)

// A test takes the device away from a driver, and gives it back.
func Example() {
	dir, err := os.MkdirTemp("", "hsm")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	key, _ := sm2.GenerateKey(rand.Reader)
	hsm, err := simulator.Start(dir, simulator.Settings{Key: key, PIN: "12345678", Latency: 8 * time.Millisecond})
	if err != nil {
		log.Fatal(err)
	}
	defer hsm.Close()
	config := sdf.Config{Library: hsm.Library(), KeyIndex: simulator.KeyIndex, Password: "12345678"}

	hsm.Inject(simulator.Vanish)
	_, _, err = sdf.Probe(config)
	fmt.Println("lost:", errors.Is(err, hsmpool.ErrDeviceLost))

	hsm.Inject(simulator.Recover)
	_, _, err = sdf.Probe(config)
	fmt.Println("back:", err == nil, "signatures:", hsm.Stats().Signatures)
	// Output:
	// lost: true
	// back: true signatures: 1
}
