package admission

import (
	"hash/maphash"
	"math/rand/v2"
	"sync"
	"time"
)

// A sender is told of a burst of refusals at once, and from then on of one in each interval.
const (
	refusalInterval = 20 * time.Millisecond
	refusalBurst    = 250 * refusalInterval
	maxHoldBack     = time.Second // the Retry-After that it has ignored
)

// A brake slows a client that asks again as soon as it is refused, which would otherwise take all the CPU that is spare.
type brake struct {
	mu sync.Mutex
	// calmAt is when the refusals so far would have been told, one by one. Senders may share a slot, and so the table has a size.
	calmAt [1 << 12]time.Time
}

var brakeSeed = maphash.MakeSeed()

// delay counts a refusal, and returns how long to hold it back.
func (b *brake) delay(of Sender) time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	now, calmAt := time.Now(), &b.calmAt[maphash.Comparable(brakeSeed, of)%uint64(len(b.calmAt))]
	behind := min(max(calmAt.Sub(now), 0)+refusalInterval, refusalBurst+maxHoldBack)
	*calmAt = now.Add(behind)
	delay := max(behind-refusalBurst, 0)
	return delay - rand.N(delay/2+1) // or those that were refused together would keep coming back together
}
