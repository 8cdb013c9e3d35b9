package bench

import (
	"errors"
	"strconv"
	"strings"
	"time"
)

const (
	usualEventBytes = 300
	digits          = 15
	origin          = 100_000_000_000_000 // keeps every number at that many digits
)

var epoch = time.Now()

// clock is shared by the source and the load, which run in one process.
func clock() time.Duration { return time.Since(epoch) }

// A shape is the JSON around an event's number and sending time. They have
// fixed widths and places, so that making and reading an event cost the load little.
type shape struct {
	beforeNumber, beforeTime, afterTime string
}

// padded fills a shape up to size, if it is not longer already.
func padded(beforeNumber, beforeTime, end string, size int) shape {
	bare := shape{beforeNumber, beforeTime, end}
	return shape{beforeNumber, beforeTime, strings.Repeat("x", max(0, size-bare.size())) + end}
}

// These differ in an older revision of MCP.
const progressToken, resultType = `"progressToken":1,`, `"resultType":"complete",`

// notification is MCP's progress notification, or a shorter one where that does not fit.
func notification(size int) shape {
	progress := padded(`{"jsonrpc":"2.0","method":"notifications/progress","params":{`+progressToken+`"progress":`, `,"message":"`, `"}}`, size)
	if progress.size() == size {
		return progress
	}
	return padded(`{"jsonrpc":"2.0","method":"notifications/message","params":{"data":`, `.`, `}}`, 0).withSpaces(size)
}

func (s shape) withSpaces(size int) shape {
	s.afterTime = strings.Repeat(" ", max(0, size-s.size())) + s.afterTime
	return s
}

func toolResult(size int) shape {
	return padded(`{"jsonrpc":"2.0","id":1,"result":{`+resultType+`"content":[{"type":"text","text":"`, ``, `"}]}}`, size)
}

// older returns an MCP message as 2025-11-25 has it, for the request whose id and progress token are that.
func (s shape) older(id string) shape {
	s.beforeNumber = strings.Replace(strings.Replace(s.beforeNumber, resultType, "", 1), ":1,", ":"+id+",", 1)
	return s
}

func (s shape) size() int {
	return len(s.beforeNumber) + digits + len(s.beforeTime) + digits + len(s.afterTime)
}

func (s shape) append(dst []byte, number int64, sent time.Duration) []byte {
	dst = strconv.AppendInt(append(dst, s.beforeNumber...), origin+number, 10)
	dst = strconv.AppendInt(append(dst, s.beforeTime...), origin+int64(sent), 10)
	return append(dst, s.afterTime...)
}

func (s shape) appendEvent(dst []byte, number int64, sent time.Duration) []byte {
	return append(s.append(append(dst, "data: "...), number, sent), "\n\n"...)
}

// appendChunk appends an event as an HTTP chunk of its own, as servers send them.
func (s shape) appendChunk(dst []byte, number int64, sent time.Duration) []byte {
	dst = append(strconv.AppendInt(dst, int64(len("data: \n\n")+s.size()), 16), "\r\n"...)
	return append(s.appendEvent(dst, number, sent), "\r\n"...)
}

var errWrongEvent = errors.New("an event is missing, repeated or changed")

// read checks an event against the number that is due, and returns when it was sent.
func (s shape) read(payload []byte, number int64) (sent time.Duration, err error) {
	numberAt := len(s.beforeNumber)
	timeAt := numberAt + digits + len(s.beforeTime)
	if len(payload) != s.size() || string(payload[:numberAt]) != s.beforeNumber || string(payload[timeAt+digits:]) != s.afterTime ||
		readNumber(payload[numberAt:]) != number {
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
