package guard

import (
	"context"
	"unsafe"

	"github.com/qifeng-gateway/qifeng/internal/transport/memory"
)

const (
	// freeBytes is how much of its edits, and of its waiting events, a call has paid for already.
	freeBytes = 4 << 10
	// An edit counts twice, since those in JSON within a string are copied.
	editBytes    = 2 * int(unsafe.Sizeof(edit{}))
	waitingExtra = int(unsafe.Sizeof(inspected{}))
)

// noMemory is the verdict on a payload whose app has no room to guard it.
var noMemory = verdict{Block, "limits.memory"}

// A room is what one of the guard's buffers holds of limits.memory. The zero value has no end.
type room struct {
	ctx  context.Context
	paid memory.Buffer
}

func roomOf(ctx context.Context) room { return room{ctx, memory.Buffer{Hold: memory.Of(ctx)}} }

// fit waits for room as other work under way does.
func (r *room) fit(size int) error { return r.paid.Resize(r.ctx, max(size-freeBytes, 0)) }

func (r *room) shrink(size int) { r.paid.Shrink(max(size-freeBytes, 0)) }
