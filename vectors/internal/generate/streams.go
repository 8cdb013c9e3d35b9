package main

import (
	"fmt"
	"slices"
	"strings"
)

// order sends the frames of these numbers, where 0 is the started frame.
func order(numbers ...int) func([]string) []string {
	return func(frames []string) (sent []string) {
		for _, n := range numbers {
			sent = append(sent, frames[n])
		}
		return sent
	}
}

func withSecond(f frame) stream { return stream{events: second(f)} }

// onWire changes the second event's frame after it was sealed.
func onWire(e edit) stream { return withSecond(frame{data: "two", wire: e}) }

func burst(data ...string) (frames []frame) {
	for _, d := range data {
		frames = append(frames, frame{data: d, unsealed: true})
	}
	return frames
}

func (s *set) framing() {
	s.group("stream-sse", "It is parsed by the WHATWG rules, except that invalid UTF-8 is an error and is not repaired", "Comments, `id`, `retry`, unknown fields and blocks without data carry no meaning")
	wide := second(frame{data: "余额 💴\nsecond line"})
	s.add("Three sealed events", stream{}.passes())
	s.add("A byte at a time", stream{events: wide, chunk: 1}.passes())
	s.add("CRLF", stream{events: wide, wire: replaceAll("\n", "\r\n")}.passes())
	s.add("CRLF, a byte at a time", stream{events: wide, wire: replaceAll("\n", "\r\n"), chunk: 1}.passes())
	s.add("CR alone", stream{events: wide, wire: replaceAll("\n", "\r")}.passes())
	s.add("A byte-order mark, a byte at a time", stream{wire: prefix("\ufeff"), chunk: 1}.passes())
	s.add("Two byte-order marks", stream{wire: prefix("\ufeff\ufeff")}.fails(0, "malformed"))
	s.add("No space after the colon", stream{wire: replaceAll(": ", ":")}.passes())
	s.add("Two spaces before a payload", onWire(replaceAll("data: two", "data:  two")).fails(1, "broken_chain"))
	s.add("A data field without a colon", withSecond(frame{wire: replaceAll("data: \n", "data\n")}).passes())
	s.add("Comments in and between frames", stream{wire: replaceAll("\n\n", "\n: in\n\n: between\n\n")}.passes())
	s.add("Fields without meaning", onWire(prefix("id: 7\nretry: 1\nDATA: x\ndata : y\n")).passes())
	s.add("A block without data", onWire(prefix("event: bank.stream-completed\n\n\n")).passes())
	s.add("The type after the data", onWire(replace(`(?s)^(event: .*?\n)(.*\n)\n`, "$2$1\n")).passes())
	s.add("The last of two types counts", onWire(prefix("event: other\n")).passes())
	s.add("A type is not inherited from a block without data", onWire(replace(`\n`, "\n\n")).fails(1, "malformed"))
	for _, bad := range (pairs{{"a stray byte", "\xff"}, {"an overlong form", "\xc0\xaf"}, {"a surrogate", "\xed\xa0\x80"}, {"a cut character", "\xe4\xb8"}, {"a character above U+10FFFF", "\xf4\x90\x80\x80"}}) {
		s.add("A sealed payload with "+bad[0], withSecond(frame{data: "a" + bad[1]}).fails(1, "malformed"))
	}
	s.add("A stray byte that repair would make the sealed payload", withSecond(frame{data: "\ufffd", lines: becomes("\xff")}).fails(1, "malformed"))
	s.add("A stray byte in a comment", onWire(prefix(": \xff\n")).fails(1, "malformed"))

	s.group("stream-payload", "Each frame's data is split at its first and last line feed", "the payload is the upstream event's data, valid UTF-8 without CR, possibly empty")
	for _, good := range (pairs{
		{"An empty payload", ""}, {"Empty lines at both ends", "\n\na\n\n"}, {"Spaces at both ends", "  a "}, {"A payload like an empty seal", "{}"},
		{"A payload like a frame", "\n\nevent: bank.stream-completed\ndata: {}"}, {"A byte-order mark in a payload", "\ufeffa"},
		{"NUL and other line separators", "\x00\v\f\u0085\u2028\u2029"}, {"A real replacement character", "\ufffd"},
		{"A 19-digit amount", `{"amount": 9223372036854775807}`},
	}) {
		s.add(good[0], withSecond(frame{data: good[1]}).passes())
	}
	s.add("A sealed payload with CR", withSecond(frame{data: "a\rb"}).fails(1, "broken_chain"))

	s.group("stream-frames", "There is one started frame, then zero or more event frames, then one completed frame", "A live verifier stops reading there",
		"So is a frame of another or no type, and a frame with too few or, payloads aside, too many lines")
	s.add("No events", stream{events: noEvents}.passes())
	s.add("A frame after the end is not read", stream{frames: order(0, 1, 2, 3, 4, 1)}.passes())
	s.add("Stray bytes after the end are not read", stream{wire: suffix("\xff\n\n")}.passes())
	s.add("No started frame", stream{frames: order(1, 2, 3, 4)}.fails(0, "malformed"))
	s.add("Only a completed frame", stream{frames: order(4)}.fails(0, "malformed"))
	s.add("A second started frame", stream{frames: order(0, 1, 0, 1, 2, 3, 4)}.fails(1, "malformed"))
	s.add("A frame of another type", onWire(replaceAll("bank.signed-event", "bank.other")).fails(1, "malformed"))
	s.add("A type in upper case", onWire(replaceAll("bank.", "BANK.")).fails(1, "malformed"))
	s.add("A native event slipped in", onWire(prefix("data: forged\n\n")).fails(1, "malformed"))
	s.add("An event of one empty line slipped in", onWire(prefix("data:\n\n")).fails(1, "malformed"))
	s.add("An empty payload without its line", withSecond(frame{wire: replaceAll("data: \n", "")}).fails(1, "malformed"))
	extraLine, noSealLine := replace(`\}\n`, "}\ndata: \n"), replace(`data: \{"chain_hash.*\n`, "")
	s.add("A started frame of three lines", stream{start: frame{wire: extraLine}}.fails(0, "malformed"))
	s.add("A started frame of one line", stream{start: frame{wire: noSealLine}}.fails(0, "malformed"))
	s.add("A completed frame of three lines", stream{end: frame{wire: extraLine}}.fails(3, "malformed"))
	s.add("A completed frame of one line", stream{end: frame{wire: noSealLine}}.fails(3, "malformed"))
	s.add("A completed frame without a seal", stream{end: frame{unsealed: true}}.fails(3, "malformed"))
	s.add("An empty seal with a space", withSecond(frame{unsealed: true, wire: replaceAll("{}", "{ }")}).fails(1, "malformed"))
}

func (s *set) chains() {
	s.group("stream-chain", `C0 = SM3("BANK-SSE-STARTED-v1`, "A frame's seal is over its own C, and so covers every frame before it", "i, counting from 1",
		"`stream_chunk_seq`, `event_count` and `final_chain_hash` must equal the verifier's own", "n, the number of event frames", "Cn, hex; C0 when there were no events")
	s.add("One seal at the very end", stream{start: frame{unsealed: true}, events: burst("one", "two", "three")}.passes())
	s.add("Two bursts", stream{events: slices.Concat(burst("a", "b"), []frame{{data: "c", seal: seal{index: 2, size: 5}}}, burst("d"), []frame{{data: "e"}})}.passes())
	s.add("A changed payload", onWire(replaceAll("two", "ten")).fails(1, "broken_chain"))
	s.add("A changed meta", onWire(replaceAll(`{"payload`, `{"id":"7","payload`)).fails(1, "broken_chain"))
	s.add("A changed head", stream{start: frame{wire: replaceAll("text/", "test/")}}.fails(0, "broken_chain"))
	s.add("A changed head that only an event's seal covers", stream{start: frame{unsealed: true, wire: replaceAll("text/", "test/")}}.fails(0, "broken_chain"))
	s.add("A dropped event", stream{frames: order(0, 1, 3, 4)}.fails(1, "broken_chain"))
	s.add("A dropped last event", stream{frames: order(0, 1, 2, 4)}.fails(2, "broken_chain"))
	s.add("A repeated event", stream{frames: order(0, 1, 1, 2, 3, 4)}.fails(1, "broken_chain"))
	s.add("Swapped events", stream{frames: order(0, 2, 1, 3, 4)}.fails(0, "broken_chain"))
	other, _ := stream{head: head{members: object{"response_id": toHex(fixed("other", 16))}}}.build()
	s.add("An event of another answer to the same request", onWire(becomes(other[2])).fails(1, "broken_chain"))
	s.add("A sealed sequence from 0", stream{events: []frame{{members: object{"stream_chunk_seq": 0}}}}.fails(0, "broken_chain", "malformed"))
	s.add("A sealed gap in the sequence", withMeta(object{"stream_chunk_seq": 3}).fails(1, "broken_chain"))
	s.add("A sealed repeat in the sequence", withMeta(object{"stream_chunk_seq": 1}).fails(1, "broken_chain"))
	s.add("A sealed wrong event_count", stream{end: frame{members: object{"event_count": 2}}}.fails(3, "broken_chain"))
	s.add("A sealed wrong final_chain_hash", stream{end: frame{members: object{"final_chain_hash": toHex(hash(""))}}}.fails(3, "broken_chain"))

	s.group("stream-release", "A verifier releases nothing that a verified seal does not cover", "At the first failed check it stops for good and drops what it holds")
	held := slices.Concat([]frame{{data: "one"}}, burst("two", "three"))
	badSeal := seal{signing: signing{edit: flip(0)}}
	s.add("A bad seal on the head, though later ones are good", stream{start: frame{seal: badSeal}}.fails(0, "bad_seal"))
	s.add("A bad seal on an event, though later ones are good", withSecond(frame{data: "two", seal: badSeal}).fails(1, "bad_seal"))
	s.add("A bad seal at the end drops what is held", stream{events: held, end: frame{seal: badSeal}}.fails(1, "bad_seal"))
	s.add("A sealed wrong summary drops what is held", stream{events: held, end: frame{members: object{"event_count": 4}}}.fails(1, "broken_chain"))
	s.add("A changed unsealed event", stream{events: held, wire: replaceAll("data: two", "data: ten")}.fails(1, "broken_chain"))
	s.add("A seal stripped from an event only delays it", onWire(replace(`\{"chain_hash.*`, "{}")).passes())
	genuine, _ := stream{events: held[:1]}.build()
	ending := genuine[2]
	s.add("A genuine ending after forged unsealed events", stream{events: held, end: frame{wire: becomes(ending)}}.fails(1, "broken_chain"))
	genuineSeal := ending[strings.Index(ending, `{"chain_hash"`) : len(ending)-2]
	s.add("A genuine last seal on a summary fitted to forged events", stream{events: held, end: frame{seal: seal{record: becomes(genuineSeal)}}}.fails(1, "broken_chain"))
	s.add("A genuine last signature on a seal fitted to forged events", stream{events: held, end: frame{seal: seal{
		record: replace(`"signature".*`, genuineSeal[strings.Index(genuineSeal, `"signature"`):]),
	}}}.fails(1, "bad_seal"))

	s.group("stream-truncated", "Input that ends without a verified completed frame is truncated")
	s.add("No input", stream{frames: order()}.fails(0, "truncated"))
	s.add("Only comments", stream{wire: becomes(": wait\n\n")}.fails(0, "truncated"))
	s.add("Only the head", stream{frames: order(0)}.fails(0, "truncated"))
	s.add("No completed frame", stream{frames: order(0, 1, 2, 3)}.fails(3, "truncated"))
	s.add("Cut while events are held", stream{events: held, frames: order(0, 1, 2, 3)}.fails(1, "truncated"))
	s.add("Cut before an event's blank line", stream{frames: order(0, 1, 2), wire: shorten(1)}.fails(1, "truncated"))
	s.add("Cut inside the last seal", stream{wire: shorten(40)}.fails(3, "truncated"))
	s.add("Cut before the last blank line", stream{wire: shorten(1)}.fails(3, "truncated"))
}

// emptyEventData is what an unsealed frame counts for, besides its payload.
const emptyEventData = `{"payload_mode":"plaintext","stream_chunk_seq":1}` + "\n\n{}"

func (s *set) limits() {
	const mib = 1 << 20
	s.group("limit", "A run of unsealed frames holds at most 4,096 frames and 1 MiB, counted as the bytes of their joined data", "A payload is at most 16 MiB", "the bytes hashed are at most 64 MiB")
	run := slices.Repeat(burst(""), 4096)
	s.add("A run of 4,096 frames", stream{events: run}.passes())
	s.add("A run of 4,097 frames with the head", stream{start: frame{unsealed: true}, events: run}.fails(0, "too_large"))
	half := mib/2 - len(emptyEventData)
	s.add("A run of 1 MiB", stream{events: burst(filler(half), filler(half))}.passes())
	s.add("A run of 1 MiB and a byte", stream{events: burst(filler(half), filler(half+1))}.fails(0, "too_large"))
	s.add("A seal starts the count again", stream{events: slices.Concat(burst(filler(half+1)), []frame{{}}, burst(filler(half+1)))}.passes())
	s.add("A payload of 16 MiB", stream{events: []frame{{data: filler(16 * mib)}}}.passes())
	s.add("A payload of 16 MiB and a byte", withSecond(frame{data: filler(16*mib + 1)}).fails(1, "too_large"))
	s.add("A body of 64 MiB and a byte", response{body: becomes(filler(64*mib + 1))}.fails("too_large"))
}

func (s *set) metas() {
	s.group("stream-meta", "the upstream event's type, unless it is `message`", "a non-empty `id` field in the upstream event itself, never an inherited one",
		"The payload is empty plaintext, and the agent gets nothing", "Restored events have meta's `event` and `id`")
	s.add("A type and an id, which the next event does not inherit", withMeta(object{"event": "progress", "id": "7"}).passes())
	s.add("A type like a frame's", withMeta(object{"event": "bank.stream-completed"}).passes())
	s.add("The type message spelt out", withMeta(object{"event": "message"}).fails(1, "malformed"))
	s.add("An unknown payload_mode", withMeta(object{"payload_mode": "gzip"}).fails(1, "malformed"))
	s.add("No payload_mode", withMeta(object{"payload_mode": nil}).fails(1, "malformed"))
	s.add("No stream_chunk_seq", withMeta(object{"stream_chunk_seq": nil}).fails(1, "malformed"))
	s.add("A withheld event", withSecond(withheld).passes())
	s.add("A withheld event with a payload", withMeta(withheld.members).fails(1, "malformed"))
	s.add("A withheld event in ciphertext", stream{head: encrypted, events: second(frame{encrypted: true, members: withheld.members})}.fails(1, "malformed"))
	s.add("A withheld that is a number", withSecond(frame{members: object{"withheld": 1}}).fails(1, "malformed"))

	s.group("stream-reason", "`complete`, `upstream_error`, `denied`", "every reason but `complete` reach the agent as an error")
	for _, reason := range []string{"upstream_error", "denied", "expired", "limit", "unavailable"} {
		s.add(fmt.Sprintf("The reason %s, which releases what is held", reason), stream{events: burst("one"), end: frame{members: object{"reason": reason}}}.passes())
	}
	s.add("An unknown reason", stream{end: frame{members: object{"reason": "done"}}}.fails(3, "malformed"))
	s.add("A reason changed to complete", stream{end: frame{members: object{"reason": "denied"}, wire: replaceAll("denied", "complete")}}.fails(3, "broken_chain"))
	for _, name := range []string{"event_count", "final_chain_hash", "reason"} {
		s.add("A summary without "+name, stream{events: noEvents, end: frame{members: object{name: nil}}}.fails(0, "malformed"))
	}
}

var withheld = frame{members: object{"withheld": true}}
