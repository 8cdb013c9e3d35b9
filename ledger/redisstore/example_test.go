package redisstore_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/qifeng-gateway/qifeng/ledger/redisstore"
)

// What one process has let through, the next refuses.
func ExampleOpen() {
	address, stop := startRedis("--appendonly", "yes", "--appendfsync", "always")
	defer stop()

	for _, firstStart := range []bool{true, false} {
		store, err := redisstore.Open(redisstore.Options{Addresses: []string{address}, Window: 5 * time.Minute, FirstStart: firstStart})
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
