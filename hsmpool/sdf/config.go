// Package sdf drives a cipher machine through its SDF library (GM/T 0018). It
// needs cgo and dlopen.
package sdf

import "github.com/qifeng-gateway/qifeng/hsmpool"

// Config names one internal key.
type Config struct {
	// Library is the path of the vendor's shared library, whose own
	// configuration says which machine it talks to.
	Library  string
	KeyIndex uint32
	// Password gives the right to use the key.
	Password string
	// Decrypts picks the encryption key at that index, in place of the signing key.
	Decrypts bool
}

// Form is that of every SDF device: the driver evens out the field width.
func Form() hsmpool.Form { return hsmpool.Form{Input: hsmpool.Digest, Output: hsmpool.Raw} }
