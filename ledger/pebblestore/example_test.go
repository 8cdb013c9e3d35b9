package pebblestore_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/qifeng-gateway/qifeng/ledger/pebblestore"
)

// A nonce stays used across a restart.
func ExampleOpen() {
	dir, err := os.MkdirTemp("", "ledger")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()

	for _, firstStart := range []bool{true, false} {
		store, err := pebblestore.Open(dir, pebblestore.Options{Window: 5 * time.Minute, FirstStart: firstStart})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(store.UseNonce(context.Background(), "acme", [16]byte{1}, time.Now().Unix()))
		if err := store.Close(); err != nil {
			log.Fatal(err)
		}
	}
	// Output:
	// <nil>
	// the nonce was used before
}
