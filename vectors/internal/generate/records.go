package main

import "strings"

const maxNumber = 1<<53 - 1

// Each of these fits every record.
var uncanonical = []fault{
	{"a space after a colon", replace(`":`, `": `)},
	{"a space before it", prefix(" ")},
	{"a space after it", suffix(" ")},
	{"a byte-order mark", prefix("\ufeff")},
	{"a second object after it", suffix("{}")},
	{"members out of order", replace(`^\{([^,]+),(.+)\}$`, "{$2,$1}")},
	{"a repeated member", replace(`^\{([^,]+),`, "{$1,$1,")},
	{"an unknown member", replace(`\}$`, `,"zone":1}`)},
	{"a member named __proto__", replace(`^\{`, `{"__proto__":{},`)},
	{"a last comma", replace(`\}$`, ",}")},
	{"a needless escape", replace(`_`, `\u005f`)},
	{"a fraction", replace(`":(\d+)`, `":$1.0`)},
	{"an exponent", replace(`":(\d+)`, `":${1}e0`)},
	{"a leading zero", replace(`":(\d+)`, `":0$1`)},
	{"a minus sign", replace(`":(\d+)`, `":-$1`)},
	{"a number in quotes", replace(`":(\d+)`, `":"$1"`)},
	{"null for a number", replace(`":(\d+)`, `":null`)},
	{"an array round it", replace(`.+`, "[$0]")},
}

func withMeta(members object) stream {
	return stream{events: second(frame{data: "two", members: members})}
}

func withHeaders(headers map[string]string) head { return head{members: object{"headers": headers}} }

func (s *set) records() {
	s.group("record-form", "A JSON object in RFC 8785 (JCS) form", "A record with an unknown or repeated member, or whose bytes are not its own canonical form, is malformed", "Records are hashed as the bytes that were sent")
	for _, f := range uncanonical {
		s.add("A sealed head with "+f.what, response{head: head{record: f.edit}}.fails("malformed"))
		s.add("A sealed meta with "+f.what, stream{events: second(frame{data: "two", record: f.edit})}.fails(1, "malformed"))
		s.add("A sealed summary with "+f.what, stream{events: noEvents, end: frame{record: f.edit}}.fails(0, "malformed"))
		s.add("A seal with "+f.what, response{seal: seal{record: f.edit}}.fails("malformed"))
	}

	s.group("record-values", "at most 2,048 bytes", "Strings hold only the characters 0x20–0x7E", "Numbers are integers in [0, 2^53−1]", "An optional member is left out, never empty, `null` or `false`")
	var printable strings.Builder
	for c := byte(0x20); c <= 0x7e; c++ {
		printable.WriteByte(c)
	}
	s.add("Every character that a string may hold", withMeta(object{"id": "a" + printable.String()}).passes())
	for _, bad := range (pairs{{"a line feed", "a\nb"}, {"a tab", "a\tb"}, {"DEL", "a\x7fb"}, {"a character beyond ASCII", "é"}}) {
		s.add("A string with "+bad[0], withMeta(object{"id": bad[1]}).fails(1, "malformed"))
	}
	s.add("An escaped slash", response{head: head{record: replaceAll("/", `\/`)}}.fails("malformed"))
	metaRoom := 2048 - len(`{"id":"","payload_mode":"plaintext","stream_chunk_seq":2}`)
	s.add("A meta of 2,048 bytes", withMeta(object{"id": filler(metaRoom)}).passes())
	s.add("A meta of 2,049 bytes", withMeta(object{"id": filler(metaRoom + 1)}).fails(1, "malformed", "too_large"))
	bare, _, _, _ := withHeaders(map[string]string{"etag": ""}).build(200, "")
	headOf := func(size int) response {
		return response{head: withHeaders(map[string]string{"etag": filler(size - len(bare))})}
	}
	s.add("A head of 2,048 bytes", headOf(2048).passes())
	s.add("A head of 2,049 bytes", headOf(2049).fails("malformed", "too_large"))
	s.add("The largest number", stream{events: []frame{task(maxNumber)}}.passes())
	s.add("A number of 2^53", stream{events: []frame{task(maxNumber + 1)}}.fails(0, "malformed"))
	s.add("An empty event", withMeta(object{"event": ""}).fails(1, "malformed"))
	s.add("An empty id", withMeta(object{"id": ""}).fails(1, "malformed"))
	s.add("A null id", withMeta(object{"id": null}).fails(1, "malformed"))
	s.add("A false withheld", withMeta(object{"withheld": false}).fails(1, "malformed"))
	s.add("A false resync", stream{events: []frame{task(1).with(object{"resync": false})}}.fails(0, "malformed"))
	s.add("A null encryption", response{head: head{members: object{"encryption": null}}}.fails("malformed"))
	s.add("An empty encryption", response{head: head{members: object{"encryption": object{}}}}.fails("malformed"))

	s.group("record-encodings", "Hex | Lower case", "Text that does not re-encode to itself is malformed")
	for _, name := range []string{"chain_hash", "key_id"} {
		s.add("A seal's "+name+" in upper case", response{seal: seal{record: member(name, strings.ToUpper)}}.fails("malformed"))
		s.add("A seal's "+name+" a byte short", response{seal: seal{record: member(name, shorten(2))}}.fails("malformed"))
	}
	for _, name := range []string{"request_digest", "response_id"} {
		s.add("A head's "+name+" in upper case", response{head: head{record: member(name, strings.ToUpper)}}.fails("malformed"))
		s.add("A head's "+name+" a byte long", response{head: head{record: member(name, suffix("00"))}}.fails("malformed"))
	}
	s.add("A final_chain_hash in upper case", stream{end: frame{record: member("final_chain_hash", strings.ToUpper)}}.fails(3, "malformed"))
	for _, f := range badBase64 {
		s.add("A signature "+f.what, response{seal: seal{record: member("signature", f.edit)}}.fails("malformed"))
		s.add("A path "+f.what, response{seal: seal{size: 2, record: member("path", f.edit)}}.fails("malformed"))
		s.add("Bank-Head "+f.what, response{head: headOf(400).head, wireHead: f.edit}.fails("malformed"))
		s.add("Bank-Seal "+f.what, response{wireSeal: f.edit}.fails("malformed"))
		s.add("Ciphertext "+f.what, stream{head: encrypted, events: second(frame{data: "two", encrypted: true, lines: f.edit})}.fails(1, "malformed"))
	}
	s.add("A path in the URL alphabet", response{seal: seal{size: 64, record: member("path", urlAlphabet)}}.fails("malformed"))
}
