package vectors_test

import (
	"context"
	"fmt"
	"os"
	"regexp"

	"github.com/qifeng-gateway/qifeng/vectors"
)

// With a Command, it checks your implementation in place of this one.
func ExampleCheck() {
	err := vectors.Check(context.Background(), vectors.Options{Only: regexp.MustCompile(`^admission/step-1-fails$`)}, os.Stdout)
	fmt.Println(err)
	// Output:
	// 1 of 1 vectors passed
	// <nil>
}
