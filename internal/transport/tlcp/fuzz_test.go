package tlcp

import (
	"bytes"
	"io"
	"reflect"
	"slices"
	"testing"

	"github.com/emmansun/gmsm/sm3"
	"github.com/emmansun/gmsm/sm4"
)

// FuzzTLCPRecords changes a stream of records, and reads it in pieces of any size. What comes out must be the start of what went in.
func FuzzTLCPRecords(f *testing.F) {
	want := []byte(line + line + line)
	protections := map[bool]func() protection{true: testGCM, false: func() protection { return testCBC() }}
	for gcm, p := range protections {
		var stream []byte
		out := direction{protection: p()}
		for _, part := range [][]byte{want[:1], nil, want[1:50], want[50:]} {
			stream = must(out.appendRecord(stream, recordData, part))
		}
		f.Add(stream, gcm, uint8(0))
		f.Add(stream, gcm, uint8(200))
	}
	f.Fuzz(func(t *testing.T, stream []byte, gcm bool, size uint8) {
		conn, _ := opened(protections[gcm](), stream)
		whole, wholeErr := io.ReadAll(conn)
		conn, wire := opened(protections[gcm](), stream)
		wire.input = &polled{Reader: wire.input, size: int(size) + 1}
		inPieces, piecesErr := readPolled(conn, int(size)+1)
		if !bytes.HasPrefix(want, whole) || !bytes.Equal(whole, inPieces) || alertOf(wholeErr) != alertOf(piecesErr) {
			t.Errorf("got %q and %v at once, and %q and %v in pieces", whole, wholeErr, inPieces, piecesErr)
		}
	})
}

// FuzzTLCPPadding compares the constant-time reading of a decrypted CBC record with the obvious one.
func FuzzTLCPPadding(f *testing.F) {
	f.Add([]byte("0123456789abcde"), []byte{0})
	f.Add([]byte{}, bytes.Repeat([]byte{255}, 256))
	f.Fuzz(func(t *testing.T, plaintext, padding []byte) {
		text := append(padded(plaintext, 0), padding...)
		text = text[:len(text)-len(text)%sm4.BlockSize]
		size := int(text[len(text)-1]) + 1
		length := len(text) - size - sm3.Size
		sound := length >= 0 && bytes.Equal(text, padded(text[:length], size))
		if got, ok := testCBC().open(0, recordData, encrypted(text)); ok != sound || ok && !bytes.Equal(got, text[:length]) {
			t.Errorf("got %v for %x", ok, text)
		}
	})
}

// FuzzTLCPHandshake plays anything to a client or a server. Only the messages of the genuine peer may complete the handshake.
func FuzzTLCPHandshake(f *testing.F) {
	var all []take
	for _, suite := range []Suite{ECDHEWithGCM, ECCWithCBC} {
		client, server := takes(configs(suite))
		all = append(all, client, server)
	}
	anonymous, open := configs()
	withoutCertificates(anonymous, open)
	_, server := takes(anonymous, open) // where a premaster secret gets past no signature
	all = append(all, server)
	for i, good := range all {
		f.Add(uint8(i), slices.Concat(good.records...))
	}
	f.Fuzz(func(t *testing.T, which uint8, input []byte) {
		good := all[int(which)%len(all)]
		if sent, err := good.play(input); err == nil {
			if want, _ := good.play(good.records...); !bytes.Equal(sent, want) { // our Finished covers all that we took
				t.Error("another handshake succeeded")
			}
		}
	})
}

// FuzzTLCPHello is quick enough to get deep into the extensions. What is read must be the same when written and read again.
func FuzzTLCPHello(f *testing.F) {
	bodyOf := func(m *hello, kind messageType) reader {
		var b builder
		m.write(&b, kind)
		return b.BytesOrPanic()
	}
	kinds := map[bool]messageType{true: typeClientHello, false: typeServerHello}
	for fromClient, kind := range kinds {
		seed := &hello{random: make([]byte, randomSize), suites: allSuites, serverName: "localhost", protocols: []string{"h2", "http/1.1"}, renegotiationInfo: true}
		f.Add([]byte(bodyOf(seed, kind)), fromClient)
	}
	f.Fuzz(func(t *testing.T, body []byte, fromClient bool) {
		var first, second hello
		if kind := kinds[fromClient]; len(body) < 1<<15 && first.read((*reader)(&body), kind) {
			again := bodyOf(&first, kind)
			ok := second.read(&again, kind)
			first.version, first.compresses, first.extensions = Version, false, second.extensions // which are not written
			if !ok || !again.Empty() || !reflect.DeepEqual(first, second) {
				t.Errorf("%+v became %+v", first, second)
			}
		}
	})
}
