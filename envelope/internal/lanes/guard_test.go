//go:build linux || darwin

package lanes

import (
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

// The messages touch pages that cannot be read, so a stray load ends the test.
func TestNothingOutsideAMessageIsRead(t *testing.T) {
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
	for size := range 260 {
		messages := [][]byte{data[page-size:], data[:size], data}
		check(t, messages)
		for i := range maxLanes {
			messages = append(messages, data[page-size-13*i:])
		}
		check(t, messages)
	}
}
