package main

import "slices"

var thirdBankKey = newKey("third bank", nil)

func bothBankKeys() []object { return []object{bankKey.listed(), nextBankKey.listed()} }

func pinnedUntil(k *key, when int64) func(*input) {
	return func(in *input) { in.BankKeys = k.valid(0, signedAt+when) }
}

func (s *set) keySets() {
	s.keySetForm()
	s.handovers()
	s.keySetPeriods()
}

func (s *set) keySetForm() {
	s.group("keyset-form", "Its answer is a whole response in plaintext", "an answer without it is no key set", "The body is a JSON object of at most 512 KiB",
		"Times are RFC 3339", "`version` | 1", "`issued_at` |", "`keys[]` |", "`handovers[]` |", "The answer must verify as section 5 says", "The request's digest binds a set")
	s.add("The pinned key alone", keySet{}.leaves(bankKey))
	s.add("The pinned key lists another", keySet{keys: bothBankKeys()}.leaves(bankKey, nextBankKey))
	s.add("A time with an offset", keySet{members: object{"issued_at": "2023-11-15T06:13:20+08:00"}}.leaves(bankKey))

	s.add("An upstream's answer", keySet{response: response{head: head{members: object{"headers": map[string]string{}}}}}.fails("refused"))
	s.add("Another status", keySet{response: response{status: 404}}.fails("refused"))
	s.add("An answer to another request", keySet{response: response{head: head{members: object{"request_digest": toHex(fixed("other", 32))}}}}.fails("wrong_request"))
	s.add("An answer for another app", keySet{response: response{head: head{members: object{"app_id": "crm"}}}}.fails("wrong_request"))
	s.add("A key changed on the way", keySet{keys: bothBankKeys(), response: response{wireBody: replaceAll(nextBankKey.public(), strangerKey.public())}}.fails("broken_chain"))
	s.add("A bad signature", keySet{response: response{seal: seal{signing: signing{edit: flip(0)}}}}.fails("bad_seal"))
	s.add("Another version", keySet{members: object{"version": 2}}.fails("refused"))
	s.add("No date", keySet{members: object{"issued_at": nil}}.fails("refused"))
	s.add("A date without a zone", keySet{members: object{"issued_at": "2023-11-14T22:13:20"}}.fails("refused"))
	s.add("An unknown member", keySet{members: object{"note": "x"}}.fails("refused"))
	s.add("A repeated member", keySet{text: replace(`"version":1`, "$0,$0")}.fails("refused"))
	s.add("A key off the curve", keySet{keys: []object{bankKey.listed(), {"public_key": "04" + toHex(flip(-1)(nextBankKey.bytes()))}}}.fails("refused"))
	s.add("An entry without a key", keySet{keys: []object{bankKey.listed(), {"withdrawn": true}}}.fails("refused"))
}

func (s *set) handovers() {
	s.group("keyset-handover", "says that one key follows another", "The key `from` signs these lines", "BANK-HANDOVER-v1", "A partner starts from **pinned** keys",
		"Its key must count now, or be reached by handovers", "A handover must verify", "It must be no older than the last set", "It never leads to a key that is known as withdrawn")
	by := func(h handover) keySet { return keySet{sealer: nextBankKey, handovers: []handover{h}} }
	twice := keySet{sealer: thirdBankKey, handovers: []handover{{from: nextBankKey, to: thirdBankKey}, {}}}
	s.add("One rotation", by(handover{}).leaves(bankKey, nextBankKey))
	s.add("Two rotations, in any order", twice.leaves(bankKey, thirdBankKey))
	s.add("Signed 89 days ago", by(handover{signed: -89 * day}).leaves(bankKey, nextBankKey))
	s.add("Signed 4 minutes ahead", by(handover{signed: 4 * minute}).leaves(bankKey, nextBankKey))

	broken, ended, unpinned, withdrawn, outdated := twice, by(handover{signed: -2 * day}), by(handover{}), by(handover{}), by(handover{signed: -2 * day})
	broken.handovers, ended.pins = twice.handovers[:1], pinnedUntil(bankKey, -day)
	unpinned.pins = func(in *input) { in.BankKeys = slices.Concat(in.BankKeys, nextBankKey.valid(0, signedAt-day)) }
	withdrawn.earlier = &keySet{issued: -day, keys: []object{bankKey.listed(), nextBankKey.withdrawn()}}
	outdated.earlier = &keySet{issued: -day, keys: []object{bankKey.listed(), nextBankKey.listedUntil(-day)}}
	for _, bad := range []struct {
		what string
		keySet
	}{
		{"None", keySet{sealer: nextBankKey}},
		{"A link missing", broken},
		{"From a stranger", by(handover{from: strangerKey})},
		{"To another key", by(handover{to: thirdBankKey})},
		{"The other way round", by(handover{from: nextBankKey, to: bankKey})},
		{"Signed by the new key", by(handover{signer: nextBankKey})},
		{"Signed under a seal's domain", by(handover{statement: replaceAll("HANDOVER", "SEAL")})},
		{"For another authority", by(handover{authority: "test.bank.example"})},
		{"With its authority changed", by(handover{authority: "test.bank.example", members: object{"authority": bankAuthority}})},
		{"With its new key changed", by(handover{to: thirdBankKey, members: object{"to": nextBankKey.public()}})},
		{"Expired", by(handover{signed: -day, expires: -minute})},
		{"With its expiry moved", by(handover{signed: -day, expires: -minute, members: object{"expires": date(day)}})},
		{"Signed 91 days ago", by(handover{signed: -91 * day})},
		{"Signed 6 minutes ahead", by(handover{signed: 6 * minute})},
		{"From a key that has ended, though dated before", ended},
		{"To a key outside its pinned period", unpinned},
		{"To a withdrawn key", withdrawn},
		{"Older than the set that ended its new key", outdated},
	} {
		s.add(bad.what, bad.fails("untrusted_key"))
	}
}

func (s *set) keySetPeriods() {
	s.group("keyset-period", "The set must list its sealing key as valid now", "A set that was issued before the last one followed is ignored", "It then counts as the latest",
		"A listed key counts in its period", "A pinned key never counts outside its pinned period", "ends in 5 minutes if this set leaves it out",
		"If the set has a withdrawn key, it ends at once", "A withdrawn key counts at no date")
	beside := func(entry object) []object { return []object{bankKey.listed(), entry} }
	yesterday := &keySet{issued: -day, keys: bothBankKeys()}
	s.add("A key that begins in 4 minutes", keySet{keys: beside(nextBankKey.listedFrom(4 * minute))}.leaves(bankKey, nextBankKey))
	s.add("A key that begins in 6 minutes", keySet{keys: beside(nextBankKey.listedFrom(6 * minute))}.leaves(bankKey))
	s.add("A key that ended 4 minutes ago", keySet{keys: beside(nextBankKey.listedUntil(-4 * minute))}.leaves(bankKey, nextBankKey))
	s.add("A key that ended 6 minutes ago", keySet{keys: beside(nextBankKey.listedUntil(-6 * minute))}.leaves(bankKey))
	s.add("The past is not shortened", keySet{earlier: yesterday, keys: beside(nextBankKey.listedUntil(-day)), later: -minute}.leaves(bankKey, nextBankKey))
	s.add("A pinned period is not lengthened", keySet{keys: bothBankKeys(), pins: pinnedUntil(bankKey, day), later: 2 * day}.leaves(nextBankKey))
	s.add("Left out, after 4 minutes", keySet{earlier: yesterday, later: 4 * minute}.leaves(bankKey, nextBankKey))
	s.add("Left out, after 6 minutes", keySet{earlier: yesterday, later: 6 * minute}.leaves(bankKey))
	s.add("Handed over and left out, after 6 minutes", keySet{sealer: nextBankKey, handovers: []handover{{}}, later: 6 * minute}.leaves(nextBankKey))
	s.add("Left out beside a withdrawal", keySet{earlier: yesterday, keys: beside(thirdBankKey.withdrawn()), later: minute}.leaves(bankKey))
	s.add("Withdrawn, also for the past", keySet{earlier: yesterday, keys: beside(nextBankKey.withdrawn()), later: -minute}.leaves(bankKey))
	s.add("Withdrawn and listed again", keySet{earlier: &keySet{issued: -day, keys: beside(nextBankKey.withdrawn())}, keys: bothBankKeys()}.leaves(bankKey))
	s.add("Older than the last set", keySet{earlier: &keySet{issued: -day}, issued: -2 * day, keys: bothBankKeys()}.leaves(bankKey))
	s.add("Older than the last set, with a withdrawal", keySet{earlier: yesterday, issued: -2 * day, keys: beside(nextBankKey.withdrawn())}.leaves(bankKey))

	s.add("Its sealing key is not listed", keySet{keys: []object{nextBankKey.listed()}}.fails("refused"))
	s.add("Its sealing key has ended", keySet{keys: []object{bankKey.listedUntil(-day)}}.fails("refused"))
	s.add("Its sealing key is withdrawn", keySet{keys: []object{bankKey.withdrawn()}}.fails("refused"))
	s.add("Issued 6 minutes ahead", keySet{issued: 6 * minute}.fails("refused"))
}
