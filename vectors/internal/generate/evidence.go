package main

import "strings"

func (h head) inEvidence() head {
	h.stored = true
	return h
}

func (s *set) evidence() {
	stored := head{stored: true}
	storedWith := func(f frame) stream { return stream{head: stored, events: second(f)} }

	s.group("evidence-redacted", "an event frame may be replaced by a `bank.redacted-event` frame whose middle line is hex Pi, and a whole body by its SM3", "A live verifier refuses redacted frames",
		"that middle line does not count towards the 1 MiB of an unsealed run")
	redacted := func(lines edit) frame { return frame{data: "two", redacted: true, lines: lines} }
	s.add("One redacted event", storedWith(redacted(nil)).passes())
	s.add("A redacted task event", storedWith(redacted(nil).with(task(1).members)).passes())
	s.add("Redacted ciphertext", stream{head: encrypted.inEvidence(), events: []frame{{data: "one", encrypted: true, redacted: true}, secret("two")}}.passes())
	s.add("A redacted withheld event", storedWith(frame{redacted: true}.with(withheld.members)).passes())
	s.add("A redacted withheld event that had a payload", storedWith(redacted(nil).with(withheld.members)).fails(1, "malformed"))
	s.add("A redacted event on a live connection", withSecond(redacted(nil)).fails(1, "malformed"))
	s.add("Another digest", storedWith(redacted(becomes(toHex(hash("ten"))))).fails(1, "broken_chain"))
	s.add("A digest in upper case", storedWith(redacted(strings.ToUpper)).fails(1, "malformed"))
	s.add("A short digest", storedWith(redacted(shorten(2))).fails(1, "malformed"))
	s.add("A digest and a further line", storedWith(redacted(suffix("\n"))).fails(1, "malformed"))
	s.add("A digest passed off as the payload", storedWith(frame{data: "two", lines: becomes(toHex(hash("two")))}).fails(1, "broken_chain"))
	full := 1<<20 - 2*len(emptyEventData)
	runOf := func(size int) stream {
		return stream{head: stored, events: append(burst(filler(size)), frame{redacted: true, unsealed: true})}
	}
	s.add("A run of 1 MiB without its digest", runOf(full).passes())
	s.add("A run of 1 MiB and a byte without its digest", runOf(full+1).fails(0, "too_large"))
	s.add("A redacted body", response{head: stored, redacted: true}.passes())
	s.add("A redacted encrypted body", response{head: encrypted.inEvidence(), redacted: true}.passes())
	s.add("A body redacted to another digest", response{head: stored, redacted: true, wireBody: flip(0)}.fails("broken_chain"))

	s.group("evidence-stored", "valid at `signed_at` in evidence", "in a file, a further frame is an error", "Anyone can check the seals without K")
	during := func(from, until int64) head { return trusting(bankKey.valid(from, until)).inEvidence() }
	s.add("A stream under a key that has since expired", stream{head: during(0, year2024)}.passes())
	s.add("A key that was valid just then", response{head: during(signedAt, signedAt)}.passes())
	s.add("A key that had just expired", response{head: during(0, signedAt-1)}.fails("untrusted_key"))
	s.add("A key that was not yet valid", response{head: during(signedAt+1, 0)}.fails("untrusted_key"))
	s.add("A reader who does not know the request", response{head: stored.verifiedBy(func(in *input) { in.AppID, in.RequestDigest = "", "" })}.passes())
	s.add("A reader who expects another request", response{head: stored.verifiedBy(func(in *input) { in.RequestDigest = toHex(hash("")) })}.fails("wrong_request"))
	s.add("A comment after the end", stream{head: stored, wire: suffix(": end\n\n")}.passes())
	s.add("A frame after the end", stream{head: stored, frames: order(0, 1, 2, 3, 4, 4)}.fails(3, "malformed"))
	s.add("A stream that was cut", stream{head: stored, frames: order(0, 1, 2)}.fails(2, "truncated"))
	keyless := encrypted.inEvidence().verifiedBy(withoutKey)
	s.add("An encrypted stream without the key", stream{head: keyless, events: second(secret("two"))}.passes())
	s.add("An encrypted body without the key", response{head: keyless}.passes())
	s.add("A changed encrypted body without the key", response{head: keyless, wireBody: flip(0)}.fails("broken_chain"))
}
