package upstreamctx

import "github.com/qifeng-gateway/qifeng/envelope"

const keyDomain = "QIFENG-CONTEXT-KEY-v1\n"

// A MasterKey stays with the gateways. Each upstream gets only the Key of its own host.
type MasterKey [32]byte

// For derives the key of a host, with its port.
func (m MasterKey) For(host string) Key {
	return Key(NewSigner(Key(m)).tag([]byte(keyDomain + envelope.Authority(host) + "\n")))
}

// A Keyring gives each upstream host's key. The nil Keyring has none.
type Keyring func(host string) Key

// Signer returns that of a host, or nil.
func (keyOf Keyring) Signer(host string) *Signer {
	if keyOf == nil {
		return nil
	}
	return NewSigner(keyOf(host))
}
