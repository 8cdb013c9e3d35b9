//go:build !cgo

package pkcs11

import (
	"errors"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/hsmpool"
)

var errNoCgo = errors.New("this binary cannot load a PKCS#11 module: build it with CGO_ENABLED=1 and a C compiler")

// Load needs cgo.
func Load(Config) (hsmpool.Device, error) { return nil, errNoCgo }

// Tokens needs cgo.
func Tokens(string) ([]Token, error) { return nil, errNoCgo }

// Keys needs cgo.
func Keys(Config, *envelope.PublicKey) ([]Key, error) { return nil, errNoCgo }
