//go:build cgo && linux

package pkcs11_test

import (
	"crypto/rand"
	"fmt"
	"log"
	"os"

	"github.com/emmansun/gmsm/sm2"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/hsmpool/pkcs11"
	"github.com/qifeng-gateway/qifeng/hsmpool/simulator"
)

// A simulated device stands in for the vendor's.
func ExampleLoad() {
	dir, err := os.MkdirTemp("", "hsm")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	key, _ := sm2.GenerateKey(rand.Reader)
	public, _ := envelope.NewPublicKey(key.Public())
	hsm, err := simulator.Start(dir, simulator.Settings{Key: key, PIN: "1234"})
	if err != nil {
		log.Fatal(err)
	}
	defer hsm.Close()

	dialect := pkcs11.Presets()["sansec"]
	device, err := pkcs11.Load(pkcs11.Config{Module: hsm.Library(), Token: simulator.TokenLabel, Key: simulator.KeyLabel, PIN: "1234", Dialect: dialect})
	if err != nil {
		log.Fatal(err)
	}
	pool, err := hsmpool.OpenPool(public, hsmpool.PoolOptions{}, hsmpool.Member{Name: "hsm-1", Device: device, Form: dialect.Form, Sessions: 4})
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close()
	signature, err := pool.Sign([]byte("a statement"))
	fmt.Println(public.Verify([]byte("a statement"), signature), err)
	// Output: true <nil>
}
