package main

import (
	"crypto/hmac"
	"slices"

	"github.com/emmansun/gmsm/sm3"
)

const audience = "core.bank.example:9000"

var contextKey = fixed("context key", 32)

// A context says how the gateway's word to an upstream departs from the usual.
type context struct {
	members  object
	covered  edit
	header   edit
	upstream func(*input) // changes the request on its way, or what the upstream knows
}

func toBase64URL(data string) string { return urlAlphabet(unpadded(toBase64(data))) }

func (c context) passes() vector {
	in := input{
		Authority: audience, ContextKeys: []string{toHex(contextKey)}, Now: now, Method: "POST", Target: "/payments?dry=1",
		Headers: pairs{{"Content-Type", "application/json"}, {"Idempotency-Key", "k1"}}, Body: []byte(`{"amount":"100.00"}`),
	}
	members := object{
		"id": "c1", "audience": audience, "issued": now, "expires": now + 30_000, "body_digest": toHex(hash(string(in.Body))),
		"signed_headers": []string{"content-type", "idempotency-key"}, "app": appID, "subject": "u1", "kind": "user",
	}.with(c.members)
	payload := toBase64URL(members.canonical())
	covered := "QIFENG-CONTEXT-v1\n" + payload + "\n" + in.Method + "\n" + in.Target + "\n"
	names, _ := members["signed_headers"].([]string)
	for _, name := range names {
		covered += name + ":" + header(in.Headers, name) + "\n"
	}
	mac := hmac.New(sm3.New, []byte(contextKey))
	mac.Write([]byte(c.covered.apply(covered)))
	tag := string(mac.Sum(nil))
	in.Headers = append(in.Headers, [2]string{"Qifeng-Context", c.header.apply("v1." + payload + "." + toBase64URL(tag))})
	if c.upstream != nil {
		c.upstream(&in)
	}
	return newVector("context", in, answer{Subject: members["subject"].(string)}, pairs{{"payload", members.canonical()}, {"covered", covered}, {"tag", toHex(tag)}})
}

func (c context) fails() vector { return refused(c.passes(), "refused") }

func (s *set) contexts() {
	saying := func(members object) context { return context{members: members} }
	at := func(change func(*input)) context { return context{upstream: change} }
	otherKey := toHex(fixed("other", 32))

	s.group("context")
	s.add("A usual context", context{}.passes())
	s.add("No signed headers", saying(object{"signed_headers": nil}).passes())
	s.add("An unknown member", saying(object{"future": object{"a": 1}}).passes())
	s.add("A subject beyond ASCII", saying(object{"subject": "张三"}).passes())
	s.add("The second of two keys", at(func(in *input) { in.ContextKeys = slices.Insert(in.ContextKeys, 0, otherKey) }).passes())
	s.add("Issued 5 s ahead", at(func(in *input) { in.Now -= 5000 }).passes())
	s.add("The last millisecond", at(func(in *input) { in.Now += 29_999 }).passes())

	s.add("No context", at(func(in *input) { in.Headers = in.Headers[:2] }).fails())
	s.add("The context twice", at(func(in *input) { in.Headers = append(in.Headers, in.Headers[2]) }).fails())
	s.add("Another version", context{header: replace(`^v1`, "v2")}.fails())
	s.add("No tag", context{header: replace(`[^.]+$`, "")}.fails())
	s.add("A tag cut to 24 bytes", context{header: shorten(11)}.fails())
	s.add("A padded tag", context{header: suffix("=")}.fails())
	s.add("A tag with spare bits set", context{header: func(h string) string { return unpadded(spareBits(h + "=")) }}.fails())
	s.add("A fourth part", context{header: suffix(".a")}.fails())
	s.add("Another payload under the tag", context{header: replace(`\..*\.`, "."+toBase64URL(`{"subject":"u2"}`)+".")}.fails())
	s.add("A tag without the domain", context{covered: replace(`^.*\n`, "")}.fails())
	s.add("Another key", at(func(in *input) { in.ContextKeys = []string{otherKey} }).fails())
	s.add("Another method", at(func(in *input) { in.Method = "PUT" }).fails())
	s.add("Another query", at(func(in *input) { in.Target = "/payments?dry=0" }).fails())
	s.add("A changed header", at(func(in *input) { in.Headers[1][1] = "k2" }).fails())
	s.add("A repeated header", at(func(in *input) { in.Headers = append(in.Headers, in.Headers[1]) }).fails())
	s.add("A listed header that is absent", saying(object{"signed_headers": []string{"accept"}}).fails())
	s.add("A list out of order", saying(object{"signed_headers": []string{"idempotency-key", "content-type"}}).fails())
	s.add("Another audience, which Host names", context{members: object{"audience": "other.example"}, upstream: func(in *input) {
		in.Headers = append(in.Headers, [2]string{"Host", "other.example"})
	}}.fails())
	s.add("Issued over 5 s ahead", at(func(in *input) { in.Now -= 5001 }).fails())
	s.add("Just expired", at(func(in *input) { in.Now += 30_000 }).fails())
	s.add("A life of over 30 s", saying(object{"expires": now + 30_001}).fails())
	s.add("Another body", at(func(in *input) { in.Body = nil }).fails())
	s.add("An ID that was used", at(func(in *input) { in.UsedID = "c1" }).fails())
	s.add("A store that does not answer", at(func(in *input) { in.StoreDown = true }).fails())
	s.add("Expired while the body arrived", at(func(in *input) { in.BodyTakes = 30_000 }).fails())
}
