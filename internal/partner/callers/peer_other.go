//go:build !linux && !darwin

package callers

// KnowsPeers says whether this system tells a socket's peer.
const KnowsPeers = false

func peerUID(int) (uid uint32, known bool) { return 0, false }
