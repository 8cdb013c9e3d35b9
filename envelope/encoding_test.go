package envelope

import (
	"bytes"
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/qifeng-gateway/qifeng/envelope/bulk"
)

// checkEncodings holds the vector routines against the standard library, on any bytes.
func checkEncodings(t *testing.T, data []byte, offset int) {
	t.Helper()
	prefix := func() []byte { return bytes.Repeat([]byte("x"), offset) }
	encoded := bulk.AppendBase64(prefix(), data)
	if want := strictBase64.AppendEncode(prefix(), data); !bytes.Equal(encoded, want) {
		t.Fatalf("got %s, want %s", encoded, want)
	}
	for _, text := range [][]byte{encoded[offset:], data} {
		got, ok := decodeCiphertext(prefix(), text)
		if want, wantOK := decodeBase64(prefix(), text); ok != wantOK || ok && !bytes.Equal(got, want) {
			t.Fatalf("decoding %q: got %x, %t, want %x, %t", text, got, ok, want, wantOK)
		}
	}
	if want := utf8.Valid(data) && !bytes.Contains(data, []byte("\r")); isEventData(data) != want {
		t.Fatalf("%q: want %t", data, want)
	}
}

func TestEncodingsAtEveryLengthAndAlignment(t *testing.T) {
	data := make([]byte, 30_000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // never fails
	for offset := range 32 {
		for size := range 150 {
			checkEncodings(t, data[offset:][:size], offset)
		}
		checkEncodings(t, data[offset:], offset)
	}
}

func TestAFaultAtEveryPlaceInText(t *testing.T) {
	faults := []string{"", "=", "==", "B=", "\n", "\r", "-", "_", "华", "\U0010ffff", "\x80", "\xff", "\xc2", "\xe5\x8d", "\xf0\x9f\x98",
		"\xc0\xaf", "\xe0\x9f\xbf", "\xf0\x8f\xbf\xbf", "\xed\xa0\x80", "\xf4\x90\x80\x80"}
	for _, filler := range []string{"A", "é"} {
		for _, fault := range faults {
			for before := range 100 {
				for _, after := range []int{0, 1, 2, 3, 15, 16, 31, 32, 33, 64} {
					checkEncodings(t, []byte(strings.Repeat("A", before%2)+strings.Repeat(filler, before)+fault+strings.Repeat("A", after)), 0)
				}
			}
		}
	}
}

func FuzzEncodings(f *testing.F) {
	f.Add([]byte(strings.Repeat("QUJD", 30)+"QQ=="), byte(0))
	f.Add([]byte(strings.Repeat("华é\U0001f600x", 12)), byte(1))
	f.Fuzz(func(t *testing.T, data []byte, offset byte) {
		checkEncodings(t, data[min(int(offset%32), len(data)):], int(offset))
	})
}
