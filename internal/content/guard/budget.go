package guard

import "context"

// A payload may take so many steps, and so many more for each byte. A step reads one sign or one value.
const baseSteps, stepsPerByte = 1 << 20, 32

// stepsPerLook is how often the guard looks whether anyone still waits.
const stepsPerLook = 1 << 16

// The verdicts on a payload that cannot be inspected to its end.
var (
	tooDeep      = verdict{Block, "the limit on nesting"}
	tooManyEdits = verdict{Block, "the limit on edits"}
	tooMuchWork  = verdict{Block, "the limit on work"}
	abandoned    = verdict{Block, "the caller's leaving"}
)

// A budget is the work that is left for one payload. A nil one has no end.
type budget struct {
	ctx      context.Context
	left     int
	nextLook int
	refusal  verdict // once it has run out
}

func (b *budget) grant(payload []byte) {
	b.left, b.refusal = baseSteps+stepsPerByte*len(payload), verdict{}
	b.nextLook = b.left - stepsPerLook
}

// spend reports whether the work may go on.
func (b *budget) spend(steps int) bool {
	if b == nil {
		return true
	}
	b.left -= steps
	return b.left > b.nextLook || b.look()
}

func (b *budget) look() bool {
	switch {
	case b.refusal.action != Pass:
	case b.left <= 0:
		b.refusal.raise(tooMuchWork)
	case b.ctx.Err() != nil:
		b.refusal.raise(abandoned)
	default:
		b.nextLook = max(0, b.left-stepsPerLook)
	}
	return b.refusal.action == Pass
}
