// Package vault protects what the ledger stores: zstd where that pays, and then
// SM4-GCM, bound to the place where the value belongs.
//
// A sealed value (format 1) is a header, the ciphertext and the tag:
//
//	format (1 byte) | compressed (1) | key ID (4) | salt (16) | counter (8)
//
// Each process draws a salt, from which it derives a working key of its own,
// and counts its values for the nonce. So no nonce is used twice under one key,
// whatever is restored or rolled back.
package vault

import (
	"crypto/cipher"
	"crypto/hmac"
	"crypto/rand"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/emmansun/gmsm/sm3"
	"github.com/emmansun/gmsm/sm4"
	"github.com/klauspost/compress/zstd"
)

const (
	format     = 1
	headerSize = 30
	tagSize    = 16
	// compressFrom is where zstd starts to save more disk than it costs CPU.
	compressFrom = 1 << 10
	maxValue     = 128 << 20
	maxWorking   = 4096
)

// ErrDamaged says that a value was altered, or belongs in another place.
var ErrDamaged = errors.New("a stored value is damaged or misplaced")

// An UnknownKeyError says that a value is under a key that the Vault lacks.
type UnknownKeyError struct{ ID KeyID }

func (e UnknownKeyError) Error() string {
	return fmt.Sprintf("a stored value is under the ledger key %s, which is not in ledger.keys", e.ID)
}

// A Key is a ledger key.
type Key [16]byte

// A KeyID names a Key, and says nothing about it.
type KeyID [4]byte

func (id KeyID) String() string { return hex.EncodeToString(id[:]) }

// ID returns the key's name.
func (k Key) ID() KeyID { return KeyID(k.derive("qifeng ledger key id\n", nil)) }

func (k Key) derive(purpose string, salt []byte) []byte {
	mac := hmac.New(sm3.New, k[:])
	mac.Write(append([]byte(purpose), salt...))
	return mac.Sum(nil)
}

// An origin is the key ID and the salt of a header.
type origin [20]byte

// A Vault is safe for concurrent use.
type Vault struct {
	ring    atomic.Pointer[ring]
	counter atomic.Uint64

	mu      sync.Mutex
	working map[origin]cipher.AEAD
}

// A ring is a Vault's keys at one time.
type ring struct {
	ids    []KeyID
	keys   map[KeyID]Key
	origin origin
	own    cipher.AEAD
}

// New returns a Vault that seals under current, and also opens what the others sealed.
func New(current Key, others ...Key) *Vault {
	v := &Vault{working: map[origin]cipher.AEAD{}}
	v.Use(current, others...)
	return v
}

// Use changes the keys of a Vault that is in use. They must include all that it had.
func (v *Vault) Use(current Key, others ...Key) {
	r := &ring{keys: map[KeyID]Key{}}
	for _, key := range append([]Key{current}, others...) {
		r.keys[key.ID()], r.ids = key, append(r.ids, key.ID())
	}
	_, _ = rand.Read(r.origin[copy(r.origin[:], r.ids[0][:]):])
	r.own = workingKey(current, r.origin)
	v.ring.Store(r)
}

// KeyIDs names the keys in the order given.
func (v *Vault) KeyIDs() []KeyID { return v.ring.Load().ids }

func workingKey(key Key, o origin) cipher.AEAD {
	return must(cipher.NewGCM(must(sm4.NewCipher(key.derive("qifeng ledger working key\n", o[len(KeyID{}):])[:sm4.BlockSize]))))
}

// must is for constructors whose arguments are constant.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

var (
	compressor = sync.OnceValue(func() *zstd.Encoder {
		return must(zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderCRC(false)))
	})
	decompressor = sync.OnceValue(func() *zstd.Decoder { return must(zstd.NewReader(nil, zstd.WithDecoderMaxMemory(maxValue))) })
)

// Seal appends the sealed value to dst.
func (v *Vault) Seal(dst, value, place []byte) []byte {
	var compressed byte
	if len(value) >= compressFrom {
		if small := compressor().EncodeAll(value, nil); len(small) < len(value)-len(value)/8 {
			value, compressed = small, 1
		}
	}
	r := v.ring.Load()
	bound := append(append(make([]byte, 0, headerSize+len(place)), format, compressed), r.origin[:]...)
	bound = append(binary.BigEndian.AppendUint64(bound, v.counter.Add(1)), place...)
	dst = slices.Grow(dst, headerSize+len(value)+tagSize)
	return r.own.Seal(append(dst, bound[:headerSize]...), nonce(bound), value, bound)
}

// nonce is the end of the salt, and the counter.
func nonce(header []byte) []byte { return header[headerSize-12 : headerSize] }

// Open returns the value that was sealed for this place.
func (v *Vault) Open(sealed, place []byte) ([]byte, error) {
	if len(sealed) < headerSize+tagSize {
		return nil, ErrDamaged
	}
	if sealed[0] != format {
		return nil, fmt.Errorf("a stored value has format %d, and this version reads only %d", sealed[0], format)
	}
	key, err := v.keyFor(origin(sealed[2:]))
	if err != nil {
		return nil, err
	}
	value, err := key.Open(nil, nonce(sealed), sealed[headerSize:], append(sealed[:headerSize:headerSize], place...))
	if err != nil {
		return nil, ErrDamaged
	}
	if sealed[1] == 0 {
		return value, nil
	}
	return decompressor().DecodeAll(value, nil)
}

// SealJSON seals plain data, which cannot fail to encode.
func (v *Vault) SealJSON(value any, place []byte) []byte {
	return v.Seal(nil, must(json.Marshal(value)), place)
}

// OpenJSON is the reverse of SealJSON.
func (v *Vault) OpenJSON(sealed, place []byte, into any) error {
	text, err := v.Open(sealed, place)
	if err == nil && json.Unmarshal(text, into) != nil {
		return ErrDamaged
	}
	return err
}

// KeyOf names the key of a value that Open accepts.
func KeyOf(sealed []byte) KeyID { return KeyID(sealed[2:]) }

func (v *Vault) keyFor(o origin) (cipher.AEAD, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.working[o] == nil {
		key, known := v.ring.Load().keys[KeyID(o[:])]
		if !known {
			return nil, UnknownKeyError{KeyID(o[:])}
		}
		if len(v.working) == maxWorking {
			clear(v.working)
		}
		v.working[o] = workingKey(key, o)
	}
	return v.working[o], nil
}
