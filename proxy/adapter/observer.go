package adapter

import "time"

// An Observer counts what an Adapter does. A route is the Path of one of its Routes, or empty,
// and a code is a constant, so both can be labels of metrics. Its methods must not block.
type Observer interface {
	// Answered is called once a call has its whole answer, or the start of its stream.
	Answered(route string, status int, took time.Duration)
	// Failed is called for each error of the adapter's own, also for one that ends a stream.
	Failed(route, code string)
}

type noObserver struct{}

func (noObserver) Answered(string, int, time.Duration) {}
func (noObserver) Failed(string, string)               {}
