package main

import (
	"cmp"
	"slices"
	"strings"

	"github.com/qifeng-gateway/qifeng/vectors/internal/format"
)

const (
	authority = "api.bank.example"
	now       = 1_800_000_000_000
	timestamp = "1800000000"
)

var nonce = toHex(fixed("nonce", 16))

// A request says how a request departs from the usual. Its signer checks
// nothing, so a malformed request still has a valid signature.
type request struct {
	method, target string
	body           edit
	headers        pairs  // these replace the usual ones of their names
	without        string // a header that is not sent
	listed         string // Bank-Signed-Headers
	alsoSign       []string
	key            *key
	signing        signing
	base           edit
	signature      edit         // of the header's value
	gateway        func(*input) // changes the request on its way, or what the gateway knows
}

func named(name string) func([2]string) bool {
	return func(pair [2]string) bool { return strings.EqualFold(pair[0], name) }
}

func isBankHeader(pair [2]string) bool { return strings.HasPrefix(strings.ToLower(pair[0]), "bank-") }

// header joins a name's values.
func header(headers pairs, name string) string {
	var values []string
	for _, pair := range headers {
		if named(name)(pair) {
			values = append(values, strings.Trim(pair[1], " \t"))
		}
	}
	return strings.Join(values, ", ")
}

func signatureBase(method, target string, headers pairs) string {
	get := func(name string) string { return header(headers, name) }
	path, query, _ := strings.Cut(target, "?")
	scheme, token, _ := strings.Cut(get("authorization"), " ")
	lines := []string{
		"BANK-REQUEST-v1",
		"@authority:" + replace(`:(80|443)$`, "")(strings.ToLower(get("host"))),
		"@method:" + method,
		"@path:" + path,
		"@query:?" + query,
		"app-id:" + get("bank-app-id"),
		"key-id:" + get("bank-key-id"),
		"timestamp:" + get("bank-timestamp"),
		"nonce:" + get("bank-nonce"),
		"body-digest:" + get("bank-body-digest"),
		"token-scheme:" + strings.ToLower(scheme),
		"token-digest:" + toHex(hash(token)),
		"mcp-protocol-version:" + get("mcp-protocol-version"),
		"mcp-method:" + get("mcp-method"),
		"mcp-name:" + get("mcp-name"),
		"signed-headers:" + get("bank-signed-headers"),
	}
	for _, name := range listedNames(headers) {
		lines = append(lines, name+":"+get(name))
	}
	return strings.Join(lines, "\n") + "\n"
}

func listedNames(headers pairs) []string {
	return strings.FieldsFunc(header(headers, "bank-signed-headers"), func(c rune) bool { return c == ';' })
}

func (r request) signer() *key { return cmp.Or(r.key, partnerKey) }

func (r request) build() (in input, base string, steps pairs) {
	body := r.body.apply(`{"amount":"100.00"}`)
	usual := pairs{
		{"Host", authority}, {"Bank-App-Id", appID}, {"Bank-Key-Id", r.signer().id()},
		{"Bank-Timestamp", timestamp}, {"Bank-Nonce", nonce}, {"Bank-Body-Digest", toHex(hash(body))},
	}
	if r.listed != "" {
		usual = append(usual, [2]string{"Bank-Signed-Headers", r.listed})
	}
	usual = slices.DeleteFunc(usual, func(pair [2]string) bool { return slices.ContainsFunc(r.headers, named(pair[0])) })
	in = input{Method: cmp.Or(r.method, "POST"), Target: cmp.Or(r.target, "/payments?dry=1"), Body: []byte(body)}
	in.Headers = slices.DeleteFunc(append(usual, r.headers...), named(r.without))
	base = r.base.apply(signatureBase(in.Method, in.Target, in.Headers))
	signature, steps := r.signing.sign(r.signer(), base)
	in.Headers = slices.DeleteFunc(append(in.Headers, [2]string{"Bank-Signature", r.signature.apply(toBase64(signature))}), named(r.without))
	return in, base, steps
}

// signed asks a partner to sign the request.
func (r request) signed() vector {
	in, base, steps := r.build()
	sent := map[string]string{}
	for _, pair := range in.Headers {
		if name := strings.ToLower(pair[0]); isBankHeader(pair) || slices.Contains(listedNames(in.Headers), name) {
			sent[name] = header(in.Headers, name)
		}
	}
	in.AppID, in.PrivateKey, in.AlsoSign = sent["bank-app-id"], r.signer().private(), r.alsoSign
	in.Headers = slices.DeleteFunc(in.Headers, isBankHeader)
	return newVector("sign", in, answer{Base: base, RequestDigest: toHex(hash(base)), Headers: sent}, steps)
}

// admitted asks a gateway to check the request.
func (r request) admitted() vector {
	in, base, steps := r.build()
	in.Authority, in.Now, in.MaxBody = authority, now, 1024
	in.Apps = map[string][]format.Key{appID: r.signer().valid(0, 0)}
	if r.gateway != nil {
		r.gateway(&in)
	}
	return newVector("request", in, answer{RequestDigest: toHex(hash(base))}, append(pairs{{"base", base}}, steps...))
}

func (r request) refused(status int, code string) vector {
	v := refused(r.admitted(), code)
	v.Expect.Status = status
	return v
}

func (r request) malformed() vector { return r.refused(400, "malformed_request") }

// accept adds a request that a partner signs and a gateway admits.
func (s *set) accept(what string, r request) {
	s.add("Sign "+what, r.signed())
	s.add("Admit "+what, r.admitted())
}

// reject adds a request that neither does.
func (s *set) reject(what string, r request) {
	s.add("Do not sign "+what, refused(r.signed(), "malformed_request"))
	s.add("Refuse "+what, r.malformed())
}
