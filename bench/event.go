package bench

import (
	"bytes"
	"errors"
	"strconv"
	"strings"
	"time"
)

// An event is an MCP progress notification. Its number and sending time have
// fixed widths and places, so that making and reading it cost the load little.
const (
	eventBytes = 300
	digits     = 15
	origin     = 100_000_000_000_000 // keeps every number at that many digits

	beforeNumber = `{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":1,"progress":`
	beforeTime   = `,"message":"`
	numberAt     = len(beforeNumber)
	timeAt       = numberAt + digits + len(beforeTime)

	callBody = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"bench","_meta":{"progressToken":1,` +
		`"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}}}`
)

var (
	afterTime = strings.Repeat("x", eventBytes-timeAt-digits-len(`"}}`)) + `"}}`
	epoch     = time.Now()
)

// clock is shared by the source and the load, which run in one process.
func clock() time.Duration { return time.Since(epoch) }

// appendChunk appends an event as an HTTP chunk of its own, as servers send them.
func appendChunk(dst []byte, number int64, sent time.Duration) []byte {
	dst = strconv.AppendInt(dst, int64(len("data: \n\n")+eventBytes), 16)
	dst = strconv.AppendInt(append(dst, "\r\ndata: "+beforeNumber...), origin+number, 10)
	dst = strconv.AppendInt(append(dst, beforeTime...), origin+int64(sent), 10)
	return append(append(dst, afterTime...), "\n\n\r\n"...)
}

var errWrongEvent = errors.New("an event is missing, repeated or changed")

// readEvent checks an event against the number that is due, and returns when it was sent.
func readEvent(payload []byte, number int64) (sent time.Duration, err error) {
	if len(payload) != eventBytes || !bytes.HasSuffix(payload, []byte(afterTime)) || readNumber(payload[numberAt:]) != number {
		return 0, errWrongEvent
	}
	return time.Duration(readNumber(payload[timeAt:])), nil
}

func readNumber(text []byte) (n int64) {
	for _, digit := range text[:digits] {
		n = 10*n + int64(digit-'0')
	}
	return n - origin
}
