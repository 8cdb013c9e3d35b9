package lanes

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/emmansun/gmsm/sm3"
)

// check holds Sum, and each kernel that this processor has, against gmsm.
func check(t *testing.T, messages [][]byte) {
	t.Helper()
	want := make([][32]byte, len(messages))
	for i, message := range messages {
		want[i] = sm3.Sum(message)
	}
	compare := func(name string, sum func(got [][32]byte)) {
		got := make([][32]byte, len(messages))
		sum(got)
		for i := range got {
			if got[i] != want[i] {
				t.Fatalf("%s: message %d of %d, of %d bytes, differs", name, i, len(messages), len(messages[i]))
			}
		}
	}
	compare("Sum", func(got [][32]byte) { Sum(got, messages) })
	for _, k := range kernels {
		k.breakEven = 0 // nothing goes to gmsm
		compare(k.name, func(got [][32]byte) { sumWith(&k, got, messages) })
	}
}

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // never fails
	return data
}

func TestEveryLengthInEveryNumberOfLanes(t *testing.T) {
	data := noise(512)
	for size := range 4*sm3.BlockSize + 2 {
		var messages [][]byte
		for i := range maxLanes + 2 {
			check(t, messages)
			messages = append(messages, data[i:i+size])
		}
	}
}

func TestMixedLengths(t *testing.T) {
	data, random := noise(8*maxRun), rand.New(rand.NewPCG(1, 2))
	for range 200 {
		messages := make([][]byte, random.IntN(70))
		for i := range messages {
			messages[i] = data[random.IntN(maxRun):][:random.IntN(1<<random.IntN(17))]
		}
		check(t, messages)
	}
}

func FuzzSum(f *testing.F) {
	f.Add(noise(2000), []byte{0, 55, 56, 63, 64, 119, 120, 255, 1, 2, 3, 4, 5, 6, 7, 8, 9}, byte(0))
	f.Fuzz(func(t *testing.T, data, sizes []byte, scale byte) {
		var messages [][]byte
		for i, size := range sizes {
			rest := data[min(i, len(data)):]
			messages = append(messages, rest[:min(int(size)*(1+int(scale)), len(rest))])
		}
		check(t, messages)
	})
}

func BenchmarkSum(b *testing.B) {
	for _, shape := range []struct{ count, size int }{{2, 300}, {3, 300}, {64, 65}, {64, 300}, {16, 4096}} {
		messages := slices.Collect(slices.Chunk(noise(shape.count*shape.size), shape.size))
		digests := make([][32]byte, shape.count)
		run := func(name string, sum func()) {
			b.Run(fmt.Sprintf("%dx%dB/%s", shape.count, shape.size, name), func(b *testing.B) {
				b.SetBytes(int64(shape.count * shape.size))
				for b.Loop() {
					sum()
				}
			})
		}
		run("gmsm", func() {
			for i, message := range messages {
				digests[i] = sm3.Sum(message)
			}
		})
		for _, k := range kernels {
			k.breakEven = 0
			run(k.name, func() { sumWith(&k, digests, messages) })
		}
	}
}
