package ledger

import (
	"context"
	"time"
)

// A Bucket gains Rate tokens a second, up to Size. Both are above zero. It starts full.
type Bucket struct {
	Rate float64
	Size int
}

// A Claim says how many of a quota's places one gateway takes up.
type Claim struct {
	Holder string
	// Serial grows with each of a holder's claims. One that arrives late has no effect.
	Serial uint64
	// Keep are its own whatever the Limit. More are granted as far as that leaves room.
	Keep, More, Limit int
	// Lease is how long the places stay taken without another claim.
	Lease time.Duration
}

// Quotas counts what all the gateways of a store use together. The counts need
// not survive a restart. Each call is atomic.
type Quotas interface {
	// Draw takes up to want tokens. If it gets fewer, wait is the time until the next.
	Draw(ctx context.Context, name string, bucket Bucket, want int) (got int, wait time.Duration, err error)
	// Occupy replaces the holder's last claim, and returns how many of More it got.
	Occupy(ctx context.Context, name string, claim Claim) (got int, err error)
}
