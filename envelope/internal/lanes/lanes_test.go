package lanes

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/emmansun/gmsm/sm3"
)

// ways are the choices of kernel to test: this processor's, none, and each kernel with nothing left to gmsm.
func ways() map[string][]kernel {
	all := map[string][]kernel{"default": kernels, "gmsm": nil}
	for _, k := range kernels {
		k.breakEven = 0
		all[k.name] = []kernel{k}
	}
	return all
}

func messagesOf(data [][]byte) []Message {
	messages := make([]Message, len(data))
	for i := range data {
		messages[i] = Message{Data: data[i], Digest: new([32]byte)}
	}
	return messages
}

// check holds each way against gmsm.
func check(t *testing.T, data [][]byte) {
	t.Helper()
	for name, kernels := range ways() {
		messages := messagesOf(data)
		sumWith(kernels, [][]Message{messages[:len(data)/3], nil, messages[len(data)/3:]}, false)
		for i, m := range messages {
			if *m.Digest != sm3.Sum(data[i]) {
				t.Fatalf("%s: message %d of %d, of %d bytes, differs", name, i, len(data), len(data[i]))
			}
		}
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
		messages := messagesOf(slices.Collect(slices.Chunk(noise(shape.count*shape.size), shape.size)))
		for name, kernels := range ways() {
			b.Run(fmt.Sprintf("%dx%dB/%s", shape.count, shape.size, name), func(b *testing.B) {
				b.SetBytes(int64(shape.count * shape.size))
				for b.Loop() {
					sumWith(kernels, [][]Message{messages}, false)
				}
			})
		}
	}
}
