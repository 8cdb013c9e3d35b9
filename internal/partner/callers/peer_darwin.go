package callers

import "golang.org/x/sys/unix"

// KnowsPeers says whether this system tells a socket's peer.
const KnowsPeers = true

func peerUID(fd int) (uid uint32, known bool) {
	peer, err := unix.GetsockoptXucred(fd, unix.SOL_LOCAL, unix.LOCAL_PEERCRED)
	if err != nil {
		return 0, false
	}
	return peer.Uid, true
}
