package hsmpool_test

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"log"

	"github.com/emmansun/gmsm/sm2"
	"github.com/emmansun/gmsm/sm3"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/hsmpool"
)

// A Pool of devices can take the place of the software key.
func ExampleBatcher() {
	key, err := sm2.GenerateKey(rand.Reader)
	if err != nil {
		log.Fatal(err)
	}
	signer, err := hsmpool.Software(key)
	if err != nil {
		log.Fatal(err)
	}
	batcher, err := hsmpool.NewBatcher(hsmpool.Options{}, hsmpool.ScheduledSigner{Signer: signer})
	if err != nil {
		log.Fatal(err)
	}
	defer batcher.Close()

	digest, sealed := envelope.Digest(sm3.Sum([]byte("EXAMPLE-v1\nclosing balance"))), make(chan []byte, 1)
	err = batcher.Submit(digest, func(seal []byte, _ error) { sealed <- bytes.Clone(seal) })
	if err != nil {
		log.Fatal(err)
	}
	_, err = envelope.NewKeyring(envelope.TrustedKey{Key: signer.Key()}).CheckSeal(<-sealed, digest)
	fmt.Println("verified:", err == nil)
	// Output: verified: true
}
