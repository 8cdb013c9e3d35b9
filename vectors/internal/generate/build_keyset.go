package main

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// These are in milliseconds. A time in a key set's vector is counted from the moment of its check.
const (
	minute = 60_000
	day    = 24 * 60 * minute
)

const bankAuthority = "api.bank.example"

func date(fromNow int64) string {
	return time.UnixMilli(signedAt + fromNow).UTC().Format(time.RFC3339Nano)
}

func (k *key) listed() object                { return object{"public_key": k.public()} }
func (k *key) withdrawn() object             { return k.listed().with(object{"withdrawn": true}) }
func (k *key) listedFrom(when int64) object  { return k.listed().with(object{"not_before": date(when)}) }
func (k *key) listedUntil(when int64) object { return k.listed().with(object{"not_after": date(when)}) }

// A handover says how one departs from the usual: from the bank's key to its next, signed now, for a day.
type handover struct {
	from, to, signer *key
	authority        string
	signed, expires  int64
	statement        edit
	members          object // set after signing
}

func (h handover) build() (_ object, statement string) {
	from, to, authority, expires := cmp.Or(h.from, bankKey), cmp.Or(h.to, nextBankKey), cmp.Or(h.authority, bankAuthority), cmp.Or(h.expires, day)
	statement = h.statement.apply(fmt.Sprintf("BANK-HANDOVER-v1\nauthority:%s\nfrom:%s\nto:%s\nsigned-at:%d\nexpires:%d\n",
		authority, from.id(), to.id(), signedAt+h.signed, signedAt+expires))
	signature, _ := signing{}.sign(cmp.Or(h.signer, from), statement)
	return object{
		"authority": authority, "from": from.public(), "to": to.public(),
		"signed_at": date(h.signed), "expires": date(expires), "signature": toBase64(signature),
	}.with(h.members), statement
}

// A keySet says how a published set departs from the usual, in which the pinned key seals a list of itself.
type keySet struct {
	sealer    *key
	keys      []object
	handovers []handover
	issued    int64
	members   object
	text      edit
	response  response

	earlier *keySet // which the partner followed when it was issued
	pins    func(*input)
	later   int64 // when the partner asks which keys count
}

func (k keySet) build() (input, pairs) {
	if k.keys == nil {
		k.keys = []object{cmp.Or(k.sealer, bankKey).listed()}
	}
	handovers, steps := []object{}, pairs{}
	for _, h := range k.handovers {
		built, statement := h.build()
		handovers, steps = append(handovers, built), append(steps, [2]string{"handover", statement})
	}
	r := k.response
	r.body = becomes(k.text.apply(object{"version": 1, "issued_at": date(k.issued), "keys": k.keys, "handovers": handovers}.with(k.members).canonical()))
	r.head.members = object{"headers": map[string]string{"bank-gateway": "1"}}.with(r.head.members)
	r.head.verifier, r.seal.key = k.pins, k.sealer
	sealed := r.passes()
	return sealed.Input, append(steps, sealed.Steps...)
}

// leaves is the vector in which just these keys count afterwards.
func (k keySet) leaves(counting ...*key) vector {
	in, steps := k.build()
	in.Authority, in.Now, in.Then = bankAuthority, signedAt, signedAt+k.later
	if k.earlier != nil {
		first, _ := k.earlier.build()
		in.Earlier = &input{Now: signedAt + k.earlier.issued, Status: first.Status, Headers: first.Headers, Body: first.Body}
	}
	var ids []string
	for _, key := range counting {
		ids = append(ids, key.id())
	}
	return newVector("key_set", in, answer{KeyIDs: slices.Sorted(slices.Values(ids))}, steps)
}

func (k keySet) fails(class string) vector { return refused(k.leaves(), class) }
