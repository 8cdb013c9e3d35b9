package ledger_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/emmansun/gmsm/sm2"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/ledger"
	"github.com/qifeng-gateway/qifeng/ledger/pebblestore"
)

// A signature alone does not stop a request from being sent again.
func ExampleNonces() {
	const window = 5 * time.Minute
	dir, err := os.MkdirTemp("", "ledger")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	store, err := pebblestore.Open(dir, pebblestore.Options{Window: window, FirstStart: true})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = store.Close() }()

	key, _ := sm2.GenerateKey(rand.Reader)
	public, _ := envelope.NewPublicKey(key.Public())
	request, err := envelope.SignRequest(envelope.Request{
		Method: "GET", Target: "/rates", Header: map[string][]string{"Host": {"agents.bank.example"}},
	}, nil, "acme", key)
	if err != nil {
		log.Fatal(err)
	}

	// The nonce comes last, so that a stranger cannot use it up.
	admit := func(r *envelope.SignedRequest) error {
		if err := errors.Join(r.CheckTime(time.Now(), window), r.Verify(public)); err != nil {
			return err
		}
		return store.UseNonce(context.Background(), r.AppID, r.Nonce, r.Timestamp)
	}
	fmt.Println("admitted:", admit(request) == nil)
	fmt.Println("replayed:", errors.Is(admit(request), ledger.ErrReplayed))
	// Output:
	// admitted: true
	// replayed: true
}
