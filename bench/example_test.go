package bench_test

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"log"
	"time"

	"github.com/emmansun/gmsm/sm2"

	"github.com/qifeng-gateway/qifeng/bench"
	"github.com/qifeng-gateway/qifeng/hsmpool"
)

// To measure a driver of your own, have Open return an [hsmpool.Pool] over it.
func ExampleHSM() {
	key, _ := sm2.GenerateKey(rand.Reader)
	report, err := bench.HSM(context.Background(), bench.HSMOptions{
		Device: "A software key", Sessions: []int{2}, Batches: []int{1, 32}, Duration: 50 * time.Millisecond,
		Open: func(int) (hsmpool.Signer, func(), error) {
			signer, err := hsmpool.Software(key)
			return signer, func() {}, err
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	var figures struct {
		Results []struct{ Sessions, Batch, Errors int }
	}
	err = json.Unmarshal(report.JSON, &figures)
	fmt.Printf("%+v %v\n", figures.Results, err)
	// Output: [{Sessions:2 Batch:1 Errors:0} {Sessions:2 Batch:32 Errors:0}] <nil>
}
