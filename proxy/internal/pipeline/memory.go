package pipeline

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/auth/admission"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/transport/memory"
	"github.com/qifeng-gateway/qifeng/proxy/internal/http1"
)

const (
	// tailShare is the part of limits.memory that is set aside for the latest events of tasks.
	tailShare = 8
	// smallBody is read even without room, so that its refusal has its id and its connection lives on.
	smallBody = 8 << 10
)

var faultNoMemory = func() *call.Fault {
	fault := call.Faultf(http.StatusServiceUnavailable, call.CodeUnavailable, "the gateway has no memory left for this app's requests").RetryAfter(time.Second)
	fault.Cause = memory.ErrFull
	return fault
}()

// An intake is an authenticated request, and the memory that it was given.
type intake struct {
	*call.Admitted
	hold   *memory.Hold
	noRoom bool // and so it is to be refused
	unread bool
}

// takeIn reads a body for which the app has room.
func (e *snapshot) takeIn(r *http1.Request, app string, signed *admission.Signed) (in intake, err error) {
	in.hold = e.memory.Open(app)
	r.Done = in.hold.Release
	declared := r.Header.ContentLength()
	paid := max(declared, 0)
	in.noRoom = in.hold.Try(config.CallMemory+memory.BodyCopies*paid) != nil
	if in.unread = in.noRoom && (declared > smallBody || declared == -1); !in.unread {
		in.Admitted, err = e.verifier.Body(context.Background(), signed, memory.Metered(r, paid, in.hold.Try))
	}
	if in.unread || errors.Is(err, memory.ErrFull) {
		in.noRoom, in.unread = true, true
		in.Admitted, err = e.verifier.Decline(context.Background(), signed)
	}
	return in, err
}
