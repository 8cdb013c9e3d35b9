package peer

import (
	"errors"
	"net/http"

	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
)

// Every refusal wraps one of these.
var (
	ErrNotTerminator  = errors.New("the request did not come through the bank's terminator")
	ErrBadReport      = errors.New("the terminator's report of the client is unusable")
	ErrNoCertificate  = errors.New("a client certificate is required")
	ErrBadCertificate = errors.New("the client certificate is not accepted")
	ErrStaleCRL       = errors.New("the certificate revocation list is missing or out of date")
)

// Fault tells the partner the kind of refusal, and the log its details.
func Fault(err error) *call.Fault {
	for kind, code := range map[error]string{
		ErrNotTerminator: "not_terminator", ErrBadReport: "bad_terminator_report",
		ErrNoCertificate: "no_certificate", ErrBadCertificate: "bad_certificate",
	} {
		if errors.Is(err, kind) {
			return &call.Fault{Status: http.StatusForbidden, Code: code, Message: kind.Error(), Cause: err}
		}
	}
	return call.Unavailable("the check for revoked certificates", err)
}
