package envelope

import (
	"encoding/hex"

	"github.com/emmansun/gmsm/sm3"
)

// A Digest is an SM3 hash.
type Digest [32]byte

func (d Digest) String() string { return string(hex.AppendEncode(make([]byte, 0, 2*len(d)), d[:])) }

// Every hash in the profile starts with its own domain, so that none can stand in for another.
const (
	domainRequest   = "BANK-REQUEST-v1\n"
	domainSeal      = "BANK-SEAL-v1\n"
	domainResponse  = "BANK-RESPONSE-v1\n"
	domainBody      = "BANK-BODY-v1\n"
	domainStarted   = "BANK-SSE-STARTED-v1\n"
	domainEvent     = "BANK-SSE-EVENT-v1\n"
	domainCompleted = "BANK-SSE-COMPLETED-v1\n"
	domainKey       = "BANK-KEY-v1\n"
	domainArtifact  = "BANK-ARTIFACT-v1\n"
	domainLeaf      = "\x00"
	domainNode      = "\x01"
)

func sum(data []byte) Digest { return sm3.Sum(data) }

// hash returns SM3(domain || parts...).
func hash(domain string, parts ...[]byte) Digest {
	joined := append(make([]byte, 0, 256), domain...) // on the stack for the usual event
	for _, part := range parts {
		joined = append(joined, part...)
	}
	return sum(joined)
}
