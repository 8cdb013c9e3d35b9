package config

import (
	"math"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

const (
	// CallMemory is what an open call takes before it has buffered anything.
	CallMemory = 32 << 10
	// ownMemory is about what a gateway needs for its code and its store's cache.
	ownMemory = 128 << 20
	minMemory = 32 << 20
)

// fitTo sizes the default limits for a machine. Half of its memory is left for garbage and the kernel's buffers.
func (l Limits) fitTo(machine uint64) Limits {
	l.Memory = LargeSize(max((int(min(machine, math.MaxInt))-ownMemory)/2, minMemory))
	l.Connections = min(l.Connections, Count(l.Memory/CallMemory))
	return l
}

// machineMemory is the cgroup's limit, if there is a lower one than the machine's.
func machineMemory() uint64 {
	machine, _ := memlimit.FromSystem()
	if limit, err := memlimit.FromCgroup(); err == nil {
		return min(machine, limit)
	}
	return machine
}
