package main

import "cmp"

// A response says how a whole response departs from the usual.
type response struct {
	head      head
	seal      seal
	status    int
	body      edit // before it is encrypted and hashed
	content   content
	plaintext bool // even if the head has encryption
	redacted  bool
	chain     func(head, body string) string // in place of the profile's

	// These act on what travels.
	wireStatus                   int
	wireHead, wireSeal, wireBody edit
	wireHeaders                  func(pairs) pairs
}

func (r response) passes() vector {
	status := cmp.Or(r.status, 200)
	record, headers, in, steps := r.head.build(status, "application/json")
	c0 := hash("BANK-RESPONSE-v1\n" + record)
	steps = append(steps, [2]string{"C0", toHex(c0)})

	plaintext := r.body.apply(`{"balance":"100.00"}`)
	body := plaintext
	if r.head.encryption != nil && !r.plaintext {
		var more pairs
		body, more = r.content.encrypt(plaintext, 0, c0)
		steps = append(steps, more...)
	}
	digest := hash(body)
	chainHash := hash("BANK-BODY-v1\n" + c0 + digest)
	if r.chain != nil {
		chainHash = r.chain(record, body)
	}
	sealRecord, sealSteps := r.seal.over(chainHash)
	steps = append(append(steps, pairs{{"SM3(body)", toHex(digest)}, {"chain hash", toHex(chainHash)}}...), sealSteps...)

	in.Status = cmp.Or(r.wireStatus, status)
	in.Headers = pairs{{"Bank-Head", r.wireHead.apply(toBase64(record))}, {"Bank-Seal", r.wireSeal.apply(toBase64(sealRecord))}}
	if r.wireHeaders != nil {
		in.Headers = r.wireHeaders(in.Headers)
	}
	if r.redacted {
		in.BodyDigest = toHex(r.wireBody.apply(digest))
	} else {
		in.Body = []byte(r.wireBody.apply(body))
	}
	if r.redacted || r.head.encryption != nil && in.PrivateKey == "" {
		plaintext = ""
	}
	return newVector(r.head.kind("response"), in, answer{Status: status, Headers: headers, Body: []byte(plaintext)}, steps)
}

func (r response) fails(classes ...string) vector { return refused(r.passes(), classes...) }
