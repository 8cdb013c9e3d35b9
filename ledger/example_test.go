package ledger_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/qifeng-gateway/qifeng/ledger"
	"github.com/qifeng-gateway/qifeng/ledger/pebblestore"
)

func ExampleNonces() {
	dir, err := os.MkdirTemp("", "ledger")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	store, err := pebblestore.Open(dir, pebblestore.Options{Window: 5 * time.Minute, FirstStart: true})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = store.Close() }()

	nonce, sent := [16]byte{1}, time.Now().Unix()
	fmt.Println(store.UseNonce(context.Background(), "acme", nonce, sent))
	fmt.Println(errors.Is(store.UseNonce(context.Background(), "acme", nonce, sent), ledger.ErrReplayed))
	// Output:
	// <nil>
	// true
}
