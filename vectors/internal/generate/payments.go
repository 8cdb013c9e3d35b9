package main

import "cmp"

const proofEnd = 1_700_000_900_000

var anIntent = object{
	"payer_account": "acct-1001", "payee_account": "acct-2001", "payee_name": "Supplier", "amount": "1200.50", "currency": "CNY", "purpose": "Invoice 7",
	"draft_id": "draft-1", "company": "acme", "version": 2, "expires_at": "2023-11-15T22:13:20Z",
}

func intentDigest(intent object) string { return toHex(hash("BANK-INTENT-v1\n" + intent.canonical())) }

func (s *set) intents() {
	s.group("payment-intent", "Here `JCS(x)` is", "Times are RFC 3339 in UTC", "with a missing, unknown or repeated member is malformed", "An **intent** has", "intent_digest = hex(")
	digest := func(members object, wire edit) vector {
		intent := anIntent.with(members)
		return newVector("intent", input{Body: []byte(wire.apply(intent.canonical()))}, answer{IntentDigest: intentDigest(intent)}, pairs{{"JCS", intent.canonical()}})
	}
	s.add("An ordinary intent", digest(nil, nil))
	s.add("Chinese, and a character beyond the basic plane", digest(object{"payee_name": "杭州𠮷祥贸易"}, nil))
	s.add("Characters that some writers escape", digest(object{"purpose": `<a href="/x">R&D</a> \ é`}, nil))
	s.add("Spaces and escapes on the wire", digest(nil, replace(`:"Supplier"`, ` : "\u0053upplier"`)))
	s.add("An amount that is a number", refused(digest(object{"amount": 1200.5}, nil), "malformed"))
	s.add("A missing member", refused(digest(object{"purpose": nil}, nil), "malformed"))
	s.add("An unknown member", refused(digest(object{"fee": "1"}, nil), "malformed"))
	s.add("A repeated member", refused(digest(nil, replace(`^\{`, `{"amount":"1",`)), "malformed"))
	s.add("A member in capitals", refused(digest(nil, replaceAll("amount", "AMOUNT")), "malformed"))
	s.add("A time with an offset", refused(digest(object{"expires_at": "2023-11-16T06:13:20+08:00"}, nil), "malformed"))
	s.add("A time with a fraction", refused(digest(object{"expires_at": "2023-11-15T22:13:20.5Z"}, nil), "malformed"))

	s.group("payment-approval", "A person approves by signing")
	approval := func(signer *key, role string, members object) vector {
		signature, steps := signing{}.sign(signer, "BANK-APPROVAL-v1\n"+role+"\n"+intentDigest(anIntent.with(members)))
		in := input{PublicKey: partnerKey.public(), Role: "checker", Body: []byte(anIntent.canonical()), Signature: toBase64(signature)}
		return newVector("approval", in, answer{IntentDigest: intentDigest(anIntent)}, steps)
	}
	s.add("A checker's", approval(partnerKey, "checker", nil))
	s.add("One given as the maker", refused(approval(partnerKey, "maker", nil), "bad_signature"))
	s.add("One of an earlier version", refused(approval(partnerKey, "checker", object{"version": 1}), "bad_signature"))
	s.add("A stranger's", refused(approval(strangerKey, "checker", nil), "bad_signature"))
}

func signObject(signer *key, label string, members object) (object, pairs) {
	members = members.with(object{"key_id": signer.id()})
	signature, steps := signing{}.sign(signer, label+members.canonical())
	return members.with(object{"signature": toBase64(signature)}), append(pairs{{"signed", label + members.canonical()}}, steps...)
}

func person(subject string) object {
	return object{"subject": subject, "method": "webauthn", "credential": "AQID", "approved_at": "2023-11-14T22:13:20Z"}
}

// A submission says how one departs from a good one.
type submission struct {
	intent, scope, proof object // before signing
	signer               *key
	altered, members     object // of the proof and of the submission, after it
	facts                func(*input)
}

func (b submission) passes() vector {
	intent := anIntent.with(b.intent)
	proof, steps := signObject(cmp.Or(b.signer, bankKey), "BANK-APPROVAL-PROOF-v1\n", object{
		"intent_digest": intentDigest(intent), "idempotency_key": "key-1", "expires_at": "2023-11-14T22:28:20Z", "maker": person("mei"), "checkers": []object{person("chen")},
		"scope": object{"action": "book_payment", "company": "acme", "payer_account": "acct-1001", "currency": intent["currency"], "limit": "5000"}.with(b.scope),
	}.with(b.proof))
	body := object{"idempotency_key": "key-1", "intent": intent, "approval_proof": proof.with(b.altered)}.with(b.members)
	in := input{BankKeys: bankKey.valid(0, 0), Now: proofEnd - 1, HoldsAccount: true, Limit: "10000", Unused: true, Body: []byte(body.canonical())}
	if b.facts != nil {
		b.facts(&in)
	}
	return newVector("submission", in, answer{Outcome: "booked"}, steps)
}

func (s *set) submissions() {
	s.group("payment-submission", "A **signed object** has", "| Proof |", "A **submission** has", "for the first of these reasons that holds")
	s.add("A good one, just before its proof expires", submission{}.passes())
	s.add("Two checkers", submission{proof: object{"checkers": []object{person("chen"), person("li")}}}.passes())
	s.add("An amount at the limit", submission{intent: object{"amount": "5000.00"}}.passes())
	s.add("Three digits where the currency has them", submission{intent: object{"amount": "1.005", "currency": "KWD"}}.passes())

	s.group("payment-refusal", "`bad_draft`", "`no_proof`", "`bad_signature`", "`wrong_digest`", "`wrong_key`", "`wrong_account`", "`wrong_scope`", "`same_person`", "`over_limit`", "| `expired` |", "| `used` |")
	for _, c := range []struct {
		purpose, reason string
		submission
	}{
		{"An amount of zero", "bad_draft", submission{intent: object{"amount": "0.00"}}},
		{"A negative amount", "bad_draft", submission{intent: object{"amount": "-5"}}},
		{"A fraction of a yen", "bad_draft", submission{intent: object{"amount": "5.5", "currency": "JPY"}}},
		{"A name that changes direction", "bad_draft", submission{intent: object{"payee_name": "a\u202eb"}}},
		{"No proof", "no_proof", submission{members: object{"approval_proof": nil}}},
		{"A stranger's proof", "bad_signature", submission{signer: strangerKey}},
		{"A proof that was made to last longer", "bad_signature", submission{altered: object{"expires_at": "2033-11-14T22:28:20Z"}}},
		{"Another payee", "wrong_digest", submission{members: object{"intent": anIntent.with(object{"payee_account": "acct-6666"})}}},
		{"A new key", "wrong_key", submission{members: object{"idempotency_key": "key-2"}}},
		{"An account that the company does not hold", "wrong_account", submission{facts: func(in *input) { in.HoldsAccount = false }}},
		{"A scope with another account", "wrong_account", submission{scope: object{"payer_account": "acct-1002"}}},
		{"A scope with another action", "wrong_scope", submission{scope: object{"action": "read"}}},
		{"A scope with another company", "wrong_scope", submission{scope: object{"company": "other"}}},
		{"A scope with another currency", "wrong_scope", submission{scope: object{"currency": "USD"}}},
		{"The maker as the checker", "same_person", submission{proof: object{"checkers": []object{person("mei")}}}},
		{"One checker twice", "same_person", submission{proof: object{"checkers": []object{person("chen"), person("chen")}}}},
		{"No checker", "same_person", submission{proof: object{"checkers": []object{}}}},
		{"A maker without a name", "same_person", submission{proof: object{"maker": person("")}}},
		{"Above the scope's limit", "over_limit", submission{intent: object{"amount": "5000.01"}}},
		{"Above the core's limit", "over_limit", submission{facts: func(in *input) { in.Limit = "1200.49" }}},
		{"At the proof's end", "expired", submission{facts: func(in *input) { in.Now = proofEnd }}},
		{"A repeated key", "used", submission{facts: func(in *input) { in.Unused = false }}},
	} {
		s.add(c.purpose, refused(c.passes(), c.reason))
	}
}

func (s *set) statements() {
	const statementLabel, noticeLabel = "BANK-CORE-STATEMENT-v1\n", "BANK-APPROVAL-NOTICE-v1\n"
	signed := func(kind, label string, signer *key, members, altered object, expect answer) vector {
		members, steps := signObject(signer, label, members)
		return newVector(kind, input{BankKeys: bankKey.valid(0, 0), Body: []byte(members.with(altered).canonical())}, expect, steps)
	}
	s.group("payment-statement", "| Statement |")
	booked, aborted := object{"idempotency_key": "key-1", "outcome": "booked", "intent_digest": intentDigest(anIntent), "reference": "B-1"}, object{"idempotency_key": "key-1", "outcome": "aborted"}
	s.add("A booking", signed("statement", statementLabel, bankKey, booked, nil, answer{Outcome: "booked"}))
	s.add("A final non-execution", signed("statement", statementLabel, bankKey, aborted, nil, answer{Outcome: "aborted"}))
	s.add("An altered outcome", refused(signed("statement", statementLabel, bankKey, booked, object{"outcome": "refused"}, answer{}), "bad_signature"))
	s.add("One moved to another key", refused(signed("statement", statementLabel, bankKey, aborted, object{"idempotency_key": "key-2"}, answer{}), "bad_signature"))
	s.add("One under another label", refused(signed("statement", noticeLabel, bankKey, aborted, nil, answer{}), "bad_signature"))
	s.add("A stranger's", refused(signed("statement", statementLabel, strangerKey, aborted, nil, answer{}), "bad_signature"))

	s.group("payment-notice", "| Notice |")
	notice := object{"draft_id": "draft-1", "version": 2, "company": "acme", "role": "maker", "approvers": []string{"mei"}, "url": "https://pay.bank.example/drafts/draft-1", "expires_at": "2023-11-15T22:13:20Z"}
	s.add("A notice", signed("notice", noticeLabel, bankKey, notice, nil, answer{DraftID: "draft-1"}))
	s.add("An altered link", refused(signed("notice", noticeLabel, bankKey, notice, object{"url": "https://other.example/"}, answer{}), "bad_signature"))
}
