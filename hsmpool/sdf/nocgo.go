//go:build !cgo || !unix

package sdf

import (
	"errors"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/hsmpool"
)

var errNoCgo = errors.New("this binary cannot load an SDF library: build it for Linux with CGO_ENABLED=1 and a C compiler")

// Load needs cgo.
func Load(Config) (hsmpool.Device, error) { return nil, errNoCgo }

// Probe needs cgo.
func Probe(Config) (*envelope.PublicKey, int, error) { return nil, 0, errNoCgo }
