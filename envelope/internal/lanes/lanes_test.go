package lanes

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/emmansun/gmsm/sm3"
)

// ways are this processor's kernels, as they are and with nothing left to gmsm.
func ways() []kernel {
	all := slices.Clone(kernels)
	for _, k := range kernels[:len(kernels)-1] {
		k.name, k.breakEven = k.name+"-only", 0
		all = append(all, k)
	}
	return all
}

// messagesOf pads one message in so many, in a copy.
func messagesOf(data [][]byte, padOneIn int) []Message {
	messages := make([]Message, len(data))
	for i, d := range data {
		messages[i] = Message{Data: d, Digest: new([32]byte), Padded: (i+1)%padOneIn == 0}
		if messages[i].Padded {
			messages[i].Data = Pad(slices.Clone(d), len(d))[:len(d)]
		}
	}
	return messages
}

// check holds each way against gmsm.
func check(t *testing.T, data [][]byte) {
	t.Helper()
	want := messagesOf(data, 1)
	sumAlone(want)
	for _, k := range ways() {
		messages := messagesOf(data, 3)
		k.sum([][]Message{messages[:len(data)/3], nil, messages[len(data)/3:]})
		for i, m := range messages {
			if *m.Digest != *want[i].Digest {
				t.Fatalf("%s: message %d of %d, of %d bytes, differs", k.name, i, len(data), len(data[i]))
			}
		}
	}
}

// checkChains cuts the messages into chains of those lengths, in which each digest goes into the next message.
func checkChains(t *testing.T, data [][]byte, lengths []byte) {
	t.Helper()
	build := func() (all []Message, chains [][]Message) {
		for i, d := range data {
			d = append(make([]byte, i%64+sm3.Size), d...)
			all = append(all, Message{Data: Pad(d, len(d))[:len(d)], Digest: new([32]byte), Padded: i%3 > 0})
		}
		rest := all
		for _, length := range lengths {
			chain := rest[:min(int(length), len(rest))]
			for i := 1; i < len(chain); i++ {
				chain[i-1].Digest = (*[32]byte)(chain[i].Data[(len(all)-len(rest)+i)%64:])
			}
			chains, rest = append(chains, chain), rest[len(chain):]
		}
		return all, chains
	}
	want, chains := build()
	sumAlone(chains...)
	for _, k := range ways() {
		got, chains := build()
		k.sumChains(chains)
		for i := range got {
			if *got[i].Digest != *want[i].Digest {
				t.Fatalf("%s: message %d in chains of %v differs", k.name, i, lengths)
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

func TestEveryAlignment(t *testing.T) {
	data := noise(512)
	for size := range 2*sm3.BlockSize + 2 {
		var messages [][]byte
		for offset := range 65 {
			messages = append(messages, data[offset:][:size])
		}
		check(t, messages)
		check(t, messages[1:]) // others are copied for their padding
	}
}

func TestMixedLengths(t *testing.T) {
	data, random := noise(32*maxRun), rand.New(rand.NewPCG(1, 2))
	for range 200 {
		messages := make([][]byte, random.IntN(70))
		for i := range messages {
			messages[i] = data[random.IntN(maxRun):][:random.IntN(1<<random.IntN(17))]
		}
		check(t, messages)
	}
}

func TestChainsOfMixedLengths(t *testing.T) {
	data, random := noise(512), rand.New(rand.NewPCG(3, 4))
	for count := range 2*maxLanes + 3 {
		var messages [][]byte
		lengths := make([]byte, count)
		for i := range lengths {
			lengths[i] = byte(random.IntN(4 * turn))
			for range lengths[i] {
				messages = append(messages, data[random.IntN(256):][:random.IntN(256)])
			}
		}
		checkChains(t, messages, lengths)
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
		lengths := slices.Clone(data[:min(len(data), 40)])
		for i := range lengths {
			lengths[i] %= 3 * turn
		}
		checkChains(t, messages, lengths)
	})
}

func BenchmarkSum(b *testing.B) {
	for _, shape := range []struct{ count, size int }{{2, 300}, {3, 300}, {64, 65}, {64, 300}, {16, 4096}} {
		messages := messagesOf(slices.Collect(slices.Chunk(noise(shape.count*shape.size), shape.size)), 1)
		for _, k := range kernels {
			k.breakEven = 0
			b.Run(fmt.Sprintf("%dx%dB/%s", shape.count, shape.size, k.name), func(b *testing.B) {
				b.SetBytes(int64(shape.count * shape.size))
				for b.Loop() {
					k.sum([][]Message{messages})
				}
			})
		}
	}
}
