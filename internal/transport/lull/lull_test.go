package lull

import (
	"runtime"
	"sync/atomic"
	"testing"
)

func TestALullComesAfterWhatWasReadyToRun(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	var pipe Pipe
	early := 0
	for range 100 {
		var finished atomic.Bool
		go func() {
			for range 10 {
				runtime.Gosched()
			}
			finished.Store(true)
		}()
		if pipe.Await(); !finished.Load() {
			early++
		}
	}
	if early > 50 { // the runtime's monitor may cut some short
		t.Errorf("%d of 100 lulls came while a goroutine was ready to run", early)
	}
}
