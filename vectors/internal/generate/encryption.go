package main

import "slices"

func secret(data string) frame { return frame{data: data, encrypted: true} }

func wrapping(e encryption) response { return response{head: head{encryption: &e}} }

func encryptedStream(events ...frame) stream { return stream{head: encrypted, events: events} }

func (h head) verifiedBy(change func(*input)) head {
	h.verifier = change
	return h
}

func withoutKey(in *input) { in.PrivateKey = "" }

func (s *set) encryption() {
	s.group("encryption-key", "Each encrypted answer has a fresh random 16-byte SM4 key K", "`encryption` | Optional: section 7", "Hex SM3(`\"BANK-KEY-v1",
		"Key ID of the partner's encryption key", "Base64 of K under SM2 encryption", "A verifier checks the seal first, then that `key_id` is its own, unwraps K, checks the commitment, and decrypts")
	s.add("An encrypted response", response{head: encrypted}.passes())
	for _, odd := range oddKeys {
		s.add("A partner's key with "+odd.what, wrapping(encryption{to: odd.key}).passes())
	}
	for i, coordinate := range []string{"X of C1", "Y of C1", "X of the shared point", "Y of the shared point"} {
		s.add("A leading zero in the "+coordinate, wrapping(encryption{shape: zeroAt(32 * i)}).passes())
	}
	s.add("An X of C1 that starts like the prefix", wrapping(encryption{shape: func(c1 string) bool { return c1[0] == 4 }}).passes())
	s.add("A verifier without a key", response{head: encrypted.verifiedBy(withoutKey)}.fails("decryption"))
	s.add("A verifier with another key", response{head: encrypted.verifiedBy(func(in *input) { in.PrivateKey = strangerKey.private() })}.fails("decryption"))
	s.add("Another key_id on a key that would unwrap", wrapping(encryption{members: object{"key_id": strangerKey.id()}}).fails("decryption"))
	s.add("A wrong commitment to a key that would decrypt", wrapping(encryption{members: object{"key_commitment": toHex(hash(""))}}).fails("decryption"))
	s.add("A commitment over response_id as hex", wrapping(encryption{members: object{"key_commitment": toHex(hash("BANK-KEY-v1\n" + toHex(responseID) + contentKey))}}).fails("decryption"))
	s.add("Another key than the committed one, used throughout", response{head: head{encryption: &encryption{key: flip(0)}}, content: content{key: flip(0)}}.fails("decryption"))
	s.add("A C1 off the curve", wrapping(encryption{wrapped: flip(64)}).fails("decryption", "malformed"))
	s.add("A C1 of zeros", wrapping(encryption{wrapped: func(w string) string { return w[:1] + string(make([]byte, 64)) + w[65:] }}).fails("decryption", "malformed"))
	s.add("A changed C3", wrapping(encryption{wrapped: flip(65)}).fails("decryption"))
	s.add("A changed C2", wrapping(encryption{wrapped: flip(-1)}).fails("decryption"))
	s.add("The order C1, C2, C3", wrapping(encryption{wrapped: func(w string) string { return w[:65] + w[97:] + w[65:97] }}).fails("decryption"))
	s.add("No prefix", wrapping(encryption{wrapped: func(w string) string { return w[1:] }}).fails("malformed"))
	s.add("Another prefix", wrapping(encryption{wrapped: flip(0)}).fails("malformed"))
	s.add("A key of 32 bytes", wrapping(encryption{key: suffix(contentKey)}).fails("malformed"))
	s.add("An unknown member", wrapping(encryption{members: object{"iv": "00"}}).fails("malformed"))
	for _, name := range []string{"key_commitment", "key_id", "wrapped_key"} {
		s.add("No "+name, wrapping(encryption{members: object{name: nil}}).fails("malformed"))
	}
	broken, badSeal := head{encryption: &encryption{wrapped: flip(65)}}, seal{signing: signing{edit: flip(0)}}
	s.add("A response's seal is checked before its key", response{head: broken, seal: badSeal}.fails("bad_seal"))
	s.add("A stream's seal is checked before its key", stream{head: broken, start: frame{unsealed: true}, events: []frame{{encrypted: true, seal: badSeal}}}.fails(0, "bad_seal"))
	s.add("A stream whose key does not unwrap", stream{head: broken, events: []frame{secret("one")}}.fails(0, "decryption"))

	s.group("encryption-content", "Ciphertext is SM4-GCM output followed by its 16-byte tag", "The digests above are over those raw bytes", "i as 12 big-endian bytes", "12 zero bytes",
		"A whole body is ciphertext exactly when its head has `encryption`, which an empty body's head omits", "A decrypted event must be valid UTF-8 without CR")
	s.add("An encrypted stream", encryptedStream(secret("one"), secret("余额\n\n💴").held(), secret(""), secret("\ufeffa")).passes())
	s.add("An encrypted task", encryptedStream(secret("one").with(task(1).members), secret("two").with(task(2).members)).passes())
	s.add("A nonce of two bytes", encryptedStream(append(slices.Repeat(burst(""), 257), secret("last"))...).passes())
	s.add("A body that is not text", response{head: encrypted, body: becomes("\xff\r\x00")}.passes())
	for _, bad := range []struct {
		what string
		content
	}{
		{"a changed ciphertext", content{ciphertext: flip(0)}},
		{"a changed tag", content{ciphertext: flip(-1)}},
		{"another key", content{key: flip(0)}},
		{"another nonce", content{nonce: flip(-1)}},
		{"no associated data", content{associated: becomes("")}},
	} {
		s.add("A sealed body with "+bad.what, response{head: encrypted, content: bad.content}.fails("decryption"))
		s.add("A sealed event with "+bad.what, encryptedStream(secret("one"), frame{data: "two", encrypted: true, content: bad.content}).fails(1, "decryption"))
	}
	spoilt := func(c content) frame { return frame{data: "a longer event", encrypted: true, content: c} }
	s.add("Associated data without the meta", encryptedStream(spoilt(content{associated: func(a string) string { return a[:32] }})).fails(0, "decryption"))
	s.add("A tag of 12 bytes", encryptedStream(spoilt(content{ciphertext: shorten(4)})).fails(0, "decryption"))
	s.add("A ciphertext shorter than a tag", encryptedStream(spoilt(content{ciphertext: shorten(15)})).fails(0, "malformed", "decryption"))
	s.add("A bad tag drops the whole of its burst", encryptedStream(secret("one"), secret("two").held(), spoilt(content{ciphertext: flip(-1)})).fails(1, "decryption"))
	s.add("Ciphertext on two lines", encryptedStream(frame{encrypted: true, lines: replace(`^....`, "$0\n")}).fails(0, "malformed"))
	s.add("Ciphertext changed on the way", response{head: encrypted, wireBody: flip(0)}.fails("broken_chain"))
	s.add("An event that decrypts to a CR", encryptedStream(secret("one"), secret("a\rdata: b")).fails(1, "malformed"))
	s.add("An event that decrypts to invalid UTF-8", encryptedStream(secret("one"), secret("\xff")).fails(1, "malformed"))
	s.add("A plaintext body under a head with encryption", response{head: encrypted, plaintext: true}.fails("decryption"))
	s.add("An empty body under a head with encryption", response{head: encrypted, plaintext: true, body: becomes("")}.fails("malformed", "decryption"))
	s.add("An empty body, encrypted", response{head: encrypted, body: becomes("")}.fails("malformed"))

	s.group("encryption-modes", "A stream whose head has `encryption` may mix both modes; one whose head lacks it is all plaintext", "a partner may be set to refuse other plaintext in answers below status 400")
	require := func(in *input) { in.RequireEncryption, in.PrivateKey = true, decryptionKey.private() }
	mixed := []frame{secret("one"), {data: "two"}, secret("three")}
	s.add("Both modes in one stream", encryptedStream(mixed...).passes())
	s.add("Ciphertext under a head without encryption", withSecond(secret("two")).fails(1, "malformed"))
	s.add("Required, and a body is encrypted", response{head: encrypted.verifiedBy(require)}.passes())
	s.add("Required, and a body is plaintext", response{head: head{verifier: require}}.fails("plaintext"))
	s.add("Required, and a 399 is plaintext", response{head: head{verifier: require}, status: 399}.fails("plaintext"))
	s.add("Required, and a 400 is plaintext", response{head: head{verifier: require}, status: 400}.passes())
	s.add("Required, and a body is empty", response{head: head{verifier: require}, status: 204, body: becomes("")}.passes())
	s.add("Required, and one event is plaintext", stream{head: encrypted.verifiedBy(require), events: mixed}.fails(1, "plaintext"))
	s.add("Required, and a stream is plaintext", stream{head: head{verifier: require}}.fails(0, "plaintext"))
	s.add("Required, and an event is withheld", stream{head: encrypted.verifiedBy(require), events: []frame{secret("one"), withheld}}.passes())
}
