package sse

import "bytes"

const (
	// MediaType is the content type of an event stream.
	MediaType = "text/event-stream"
	// KeepAlive is a comment, which may be written between any two events.
	KeepAlive = ": keep-alive\n\n"
)

// Append appends the event in wire form. No part of it may hold a CR, nor Type
// and ID a LF, which is true of every event from a Reader.
func (e Event) Append(dst []byte) []byte {
	if len(e.Type) > 0 {
		dst = appendLine(dst, "event: ", e.Type)
	}
	if len(e.ID) > 0 {
		dst = appendLine(dst, "id: ", e.ID)
	}
	return append(AppendData(dst, e.Data), '\n')
}

// AppendData appends one data line for each line of data.
func AppendData(dst, data []byte) []byte {
	for {
		end := bytes.IndexByte(data, '\n')
		if end < 0 {
			return appendLine(dst, dataPrefix, data)
		}
		dst, data = appendLine(dst, dataPrefix, data[:end]), data[end+1:]
	}
}

func appendLine(dst []byte, prefix string, value []byte) []byte {
	return append(append(append(dst, prefix...), value...), '\n')
}
