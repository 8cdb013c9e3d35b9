//go:build linux || darwin

package lanes

import (
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

// fenced returns a page between two that cannot be touched, so a stray load or store ends the test.
func fenced(t *testing.T) []byte {
	t.Helper()
	page := os.Getpagesize()
	memory, err := unix.Mmap(-1, 0, 3*page, unix.PROT_NONE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = unix.Munmap(memory) })
	data := memory[page : 2*page]
	if err := unix.Mprotect(data, unix.PROT_READ|unix.PROT_WRITE); err != nil {
		t.Fatal(err)
	}
	copy(data, noise(page))
	return data
}

func TestNothingOutsideAMessageIsRead(t *testing.T) {
	data := fenced(t)
	page := len(data)
	for size := range 260 {
		messages := [][]byte{data[page-size:], data[:size], data}
		check(t, messages)
		for i := range maxLanes {
			messages = append(messages, data[page-size-13*i:])
		}
		check(t, messages)
	}
}
