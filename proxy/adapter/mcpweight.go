package adapter

import "slices"

const (
	// maxSubscribed bounds the resources of all of one caller's sessions together, whose URIs may be long.
	maxSubscribed = 16 << 20
	// uriOverhead is about what one takes besides its text.
	uriOverhead = 32
)

// weigh follows a change of a session's resources, and forgets the least recently used that no longer fit. It needs s.mu.
func (t *translation) weigh(s *session) {
	var weight, total int64
	for _, uri := range s.resources {
		weight += int64(len(uri) + uriOverhead)
	}
	s.weight.Store(weight)
	all := t.sessions()
	for _, name := range slices.Backward(all.Keys()) {
		if other, found := all.Peek(name); found && other.weight.Load() > 0 {
			if total += other.weight.Load(); total > maxSubscribed {
				all.Remove(name)
			}
		}
	}
}
