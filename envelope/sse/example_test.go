package sse_test

import (
	"fmt"
	"strings"

	"github.com/qifeng-gateway/qifeng/envelope/sse"
)

func ExampleReader() {
	events := sse.NewReader(strings.NewReader(": keep-alive\r\nevent: rate\r\ndata: 7.10\r\n\r\ndata: 7.11\n\n"), 1<<20)
	for {
		event, err := events.Next()
		if err != nil {
			fmt.Println(err)
			return
		}
		fmt.Printf("%q %s\n", event.Type, event.Data)
	}
	// Output:
	// "rate" 7.10
	// "" 7.11
	// EOF
}
