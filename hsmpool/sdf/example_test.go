//go:build cgo && linux

package sdf_test

import (
	"crypto/rand"
	"fmt"
	"log"
	"os"

	"github.com/emmansun/gmsm/sm2"

	"github.com/qifeng-gateway/qifeng/hsmpool/sdf"
	"github.com/qifeng-gateway/qifeng/hsmpool/simulator"
)

// A simulated device stands in for the vendor's. For a Pool, give sdf.Load the same Config, and use sdf.Form.
func ExampleProbe() {
	key, _ := sm2.GenerateKey(rand.Reader)
	dir, _ := os.MkdirTemp("", "hsm")
	defer func() { _ = os.RemoveAll(dir) }()
	hsm, err := simulator.Start(dir, simulator.Settings{Key: key, PIN: "12345678", FieldWidth: 32})
	if err != nil {
		log.Fatal(err)
	}
	defer hsm.Close()

	public, width, err := sdf.Probe(sdf.Config{Library: hsm.Library(), KeyIndex: simulator.KeyIndex, Password: "12345678"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("the device's key:", public.Point().Equal(key.Public()), "field width:", width)
	// Output: the device's key: true field width: 32
}
