package settings

import (
	"crypto/tls"
	"net/url"
	"time"
)

// AuthZEN describes a policy server. Start from DefaultAuthZEN.
type AuthZEN struct {
	// URL identifies the server. It has no trailing slash.
	URL *url.URL
	// EvaluationPath and EvaluationsPath are below URL.
	EvaluationPath, EvaluationsPath string
	// Discover takes the endpoints from the server's metadata instead.
	Discover bool
	Token    string
	TLS      *tls.Config

	// Timeout covers all of one call's decision.
	Timeout time.Duration
	// BatchSize is the most questions in a request. 1 uses only the single endpoint.
	BatchSize int
	// Parallel is the most requests that one call's decision has under way.
	Parallel int
	// After BreakerFailures in a row, the server is left alone for BreakerPause.
	BreakerFailures int
	BreakerPause    time.Duration

	// EscapeIDs percent-encodes IDs, for a server that reserves some characters.
	EscapeIDs bool
	// IgnoreRequestID is for a server that answers with an X-Request-ID of its own.
	IgnoreRequestID bool
}

// DefaultAuthZEN has the options but for the URL.
var DefaultAuthZEN = AuthZEN{
	EvaluationPath: "/access/v1/evaluation", EvaluationsPath: "/access/v1/evaluations",
	Timeout: 2 * time.Second, BatchSize: 50, Parallel: 8, BreakerFailures: 5, BreakerPause: 2 * time.Second,
}
