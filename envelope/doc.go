// Package envelope implements the BANK v1 profile (docs/reference/profile.md) in both
// directions. It touches neither the network nor the disk.
//
// A partner signs with [SignRequest] and checks answers with a [Verifier].
// The bank checks with [ParseRequest], writes with [NewResponse] and
// [StartStream], and seals many answers at once with a [Tree].
package envelope

// The profile's limits.
const (
	MaxBody    = 64 << 20 // bytes hashed for a whole response
	MaxPayload = 16 << 20 // bytes hashed for one event
	MaxLeaves  = 4096     // chain hashes under one signature

	maxRecord    = 2048
	maxRunFrames = 4096 // unsealed frames in a row
	maxRunBytes  = 1 << 20
)
