// Package pkcs11 drives an HSM through a PKCS#11 module. It needs cgo.
package pkcs11

import (
	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/hsmpool"
)

// Config names one key in one token.
type Config struct {
	// Module is the path of the vendor's shared library.
	Module string
	// Token and Key are labels.
	Token, Key string
	PIN        string
	Dialect    Dialect
}

// A Dialect is a vendor's way to sign or decrypt with SM2, for which PKCS#11 has no
// mechanism. The same number means different things to different vendors.
type Dialect struct {
	Mechanism, KeyType uint
	hsmpool.Form
}

// Presets returns the dialects that vendors' headers and public code describe.
// None has been tried on hardware.
func Presets() map[string]Dialect {
	digestRaw := hsmpool.Form{Input: hsmpool.Digest, Output: hsmpool.Raw}
	digestDER := hsmpool.Form{Input: hsmpool.Digest, Output: hsmpool.DER}
	messageDER := hsmpool.Form{Input: hsmpool.Message, Output: hsmpool.DER}
	return map[string]Dialect{
		"sansec":         {0x80008105, 0x80000004, digestRaw},
		"sansec-message": {0x80008103, 0x80000004, messageDER},
		"tass":           {0x80008000, 0x80000004, digestDER},
		"tass-message":   {0x80008100, 0x80000004, messageDER},
		"ibm":            {0x8005000B, 0x80050002, digestRaw},
	}
}

// A Token is a slot with something in it.
type Token struct {
	Slot                       uint
	Label, Manufacturer, Model string
	Mechanisms                 []uint
}

// A Key is a private key in a token, and what signing with it showed.
type Key struct {
	Label string
	Type  uint
	// Public is nil if the token shows no SM2 public key for it.
	Public *envelope.PublicKey
	Trials []Trial
}

// A Trial is the outcome of signing with one mechanism. The Dialect's Form is
// set only if Err is nil.
type Trial struct {
	Dialect
	Err error
}
