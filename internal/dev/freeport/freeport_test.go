package freeport

import "testing"

func TestPickersThatStartAtOnePortShareNone(t *testing.T) {
	pickers, picked := []*picker{own, {next: own.next}}, map[string]bool{}
	for i := range 4 * blockSize {
		port := pickers[i%2].pick()
		if picked[port] {
			t.Fatalf("%s was picked twice", port)
		}
		picked[port] = true
	}
}
