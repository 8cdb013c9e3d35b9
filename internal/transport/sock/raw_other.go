//go:build !unix

package sock

import "errors"

const supported = false

// Write takes nothing here.
func Write(uintptr, []byte) int { return 0 }

func read(uintptr, []byte) (int, error) { return 0, errors.ErrUnsupported }
