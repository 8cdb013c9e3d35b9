package vault

import (
	"bytes"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"strings"
	"sync"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

var (
	key      = Key{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}
	place    = []byte("here")
	short    = []byte("the balance is 100")
	repeated = bytes.Repeat(short, 100)
)

func random(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.Read(b)
	return b
}

func expectOpens(t *testing.T, v *Vault, sealed, want []byte) {
	t.Helper()
	if got, err := v.Open(sealed, place); err != nil || !bytes.Equal(got, want) {
		t.Errorf("got %d bytes and %v, want %d bytes", len(got), err, len(want))
	}
}

func TestRoundTripCompressesWhereThatPays(t *testing.T) {
	for _, c := range []struct {
		value   []byte
		shrinks bool
	}{{nil, false}, {short, false}, {repeated[:compressFrom-1], false}, {repeated, true}, {random(5000), false}, {make([]byte, 4<<20), true}} {
		sealed, kept := bytes.CutPrefix(New(key).Seal([]byte("before"), c.value, place), []byte("before"))
		if !kept || bytes.Contains(sealed, short[:8]) || c.shrinks != (len(sealed) < len(c.value)/4) || !c.shrinks && len(sealed) != headerSize+len(c.value)+tagSize {
			t.Errorf("%d bytes became %d", len(c.value), len(sealed))
		}
		v := New(key) // as after a restart
		expectOpens(t, v, sealed, c.value)
		expectOpens(t, v, sealed, c.value) // opening leaves it as it was
	}
}

func TestValueIsBoundToItsPlace(t *testing.T) {
	v := New(key)
	for _, other := range []string{"", "her", "here ", "Here"} {
		if _, err := v.Open(v.Seal(nil, short, place), []byte(other)); !errors.Is(err, ErrDamaged) {
			t.Errorf("at %q: got %v", other, err)
		}
	}
}

func TestEveryAlterationIsRefused(t *testing.T) {
	v := New(key)
	for _, sealed := range [][]byte{v.Seal(nil, short, place), v.Seal(nil, repeated, place)} {
		for i := range sealed {
			altered := [][]byte{sealed[:i], append(bytes.Clone(sealed), byte(i))}
			for bit := range 8 {
				flipped := bytes.Clone(sealed)
				flipped[i] ^= 1 << bit
				altered = append(altered, flipped)
			}
			for _, value := range altered {
				if got, err := v.Open(value, place); err == nil || got != nil {
					t.Fatalf("%x was opened", value)
				}
			}
		}
	}
}

func TestRotation(t *testing.T) {
	next := Key{1}
	rotated := New(next, key)
	before, after := New(key).Seal(nil, short, place), rotated.Seal(nil, short, place)
	expectOpens(t, rotated, before, short)
	expectOpens(t, New(next), after, short)
	if KeyOf(before) != key.ID() || KeyOf(after) != next.ID() {
		t.Errorf("the values are under %s and %s", KeyOf(before), KeyOf(after))
	}
	if _, err := New(next).Open(before, place); err == nil || !strings.Contains(err.Error(), key.ID().String()) {
		t.Errorf("without the old key: %v", err)
	}
}

// Equal values under one key and nonce would have equal ciphertexts.
func TestNoNonceIsUsedTwice(t *testing.T) {
	var seen sync.Map
	var sealers sync.WaitGroup
	for _, v := range []*Vault{New(key), New(key)} {
		for range 4 {
			sealers.Go(func() {
				for range 500 {
					sealed := v.Seal(nil, short, place)
					if _, again := seen.LoadOrStore(string(sealed[headerSize:][:len(short)]), nil); again {
						t.Error("a key stream was used twice")
					}
					expectOpens(t, v, sealed, short)
				}
			})
		}
	}
	sealers.Wait()
}

// These were written by the first version. Never change them.
func TestFormat1StaysReadable(t *testing.T) {
	plain := testkit.Must(hex.DecodeString("0100ca11024ac1e023641862c26a220e325f6df1bbff000000000000000135966b15d2a8a9b8be87c065fe49efb0ef0c9401817b7ef126d0f1189fe5b766e3ae"))
	compressed := testkit.Must(hex.DecodeString("0101ca11024ac1e023641862c26a220e325f6df1bbff000000000000000222ac17f158677aaeba0342778a6fe1175ac1070550180dab67c9e3bedd55e76d21357781ad2d3ac4d1eff458ee053877293c517d90"))
	expectOpens(t, New(key), plain, short)
	expectOpens(t, New(key), compressed, repeated)
	plain[0] = 2
	if _, err := New(key).Open(plain, place); err == nil || !strings.Contains(err.Error(), "format 2") {
		t.Errorf("a later format: %v", err)
	}
}
