package schema

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// ErrBudget says that a check was given up, so the text is neither valid nor invalid.
var ErrBudget = errors.New("the check is over its budget")

const (
	// A step applies one subschema to one value, or looks at one member, item or run of bytes.
	baseSteps    = 4_000_000
	stepsPerByte = 32
	// A text of more than richBytes is bulk data, which takes few steps for each byte.
	richBytes, stepsPerBulkByte = 512 << 10, 4
	bytesPerStep                = 16
	// The context is asked once in so many steps.
	stepsPerLook = 4096

	// Neither engine counts its work, so all the patterns of a check share an allowance of time.
	basePatternTime    = time.Second
	patternTimePerByte = time.Microsecond / 4

	// maxNesting bounds the stack, and ends a reference that leads back to itself.
	maxNesting = 8192
)

var (
	errSteps       = fmt.Errorf("%w of steps", ErrBudget)
	errPatternTime = fmt.Errorf("%w of time for patterns", ErrBudget)
	errMemory      = fmt.Errorf("%w of memory", ErrBudget)
	errNesting     = fmt.Errorf("%w of %d nested subschemas", ErrBudget, maxNesting)
)

type budget struct {
	ctx                    context.Context
	spent, steps, nextLook int64
	patternTime            time.Duration // what is left
}

func budgetFor(ctx context.Context, size int) budget {
	return budget{
		ctx: ctx, nextLook: stepsPerLook,
		steps:       baseSteps + stepsPerByte*int64(min(size, richBytes)) + stepsPerBulkByte*int64(max(0, size-richBytes)),
		patternTime: basePatternTime + patternTimePerByte*time.Duration(size),
	}
}

func (b *budget) spend(steps int) {
	if b.spent += int64(steps); b.spent >= b.nextLook {
		b.look()
	}
}

// read pays for going through some bytes.
func (b *budget) read(text []byte) []byte {
	b.spend(1 + len(text)/bytesPerStep)
	return text
}

func (b *budget) look() {
	if err := b.ctx.Err(); err != nil {
		stop(err)
	} else if b.spent > b.steps {
		stop(errSteps)
	}
	b.nextLook = b.spent + stepsPerLook
}

type stopped struct{ error }

// stop unwinds the whole check. If it returned, "not" or "oneOf" could take giving up for a mismatch.
func stop(why error) { panic(stopped{why}) }

func recoverStop(err *error) {
	switch cause := recover().(type) {
	case nil:
	case stopped:
		*err = cause.error
	default:
		panic(cause)
	}
}
