package call

// PositionHeader lets the stream of a call with an idempotency key be resumed, if it is no A2A task's.
// In a request it is PositionStart, a position to go on after, or PositionCancel and then a position.
// In a stream's head it is the position that the stream follows. A position has the form of a cursor.
const (
	PositionHeader = "qifeng-position"
	PositionStart  = "start"
	PositionCancel = "cancel "
)
