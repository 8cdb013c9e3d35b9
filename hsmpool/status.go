package hsmpool

import (
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
)

// Status is a Batcher at one moment.
type Status struct {
	// Queued seals wait for a batch.
	Queued, QueueLimit int
	// Devices are those of each signer that is a Pool.
	Devices []DeviceStatus
}

// DeviceStatus is a Member at one moment.
type DeviceStatus struct {
	Name      string
	Key       envelope.KeyID
	Simulated bool
	// Fault says why it is out of use, or is nil.
	Fault error
	// These count sessions. A hung one is past its deadline.
	Idle, Busy, Hung int
}

// Status calls no device.
func (b *Batcher) Status() Status {
	b.mu.Lock()
	status := Status{Queued: b.queue.len, QueueLimit: len(b.queue.slots)}
	b.mu.Unlock()
	seen := map[envelope.KeyID]bool{} // a key may be scheduled twice
	for _, scheduled := range b.schedule.Load().signers {
		if pool, ok := scheduled.Signer.(*Pool); ok && !seen[scheduled.Key().ID()] {
			seen[scheduled.Key().ID()] = true
			status.Devices = append(status.Devices, pool.devices()...)
		}
	}
	return status
}

// Observe has a function told of each batch from now on, once its seals are handed out. It must not block.
func (b *Batcher) Observe(signed func(seals int, took time.Duration, err error)) {
	b.observer.Store(&signed)
}

func (p *Pool) devices() (devices []DeviceStatus) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, m := range p.members {
		devices = append(devices, DeviceStatus{m.Name, p.key.ID(), m.Simulated, m.fault, len(m.idle), m.busy, m.stuck})
	}
	return devices
}
