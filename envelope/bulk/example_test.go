package bulk_test

import (
	"fmt"

	"github.com/qifeng-gateway/qifeng/envelope/bulk"
)

func ExampleAppendSums() {
	sums := bulk.AppendSums(nil, [][]byte{[]byte("abc"), []byte("another message")})
	fmt.Printf("%d bytes, beginning %x\n", len(sums), sums[:8])
	// Output: 64 bytes, beginning 66c7f0f462eeedd9
}
