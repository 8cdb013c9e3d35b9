package main

import (
	"slices"
	"strings"

	"github.com/qifeng-gateway/qifeng/vectors/internal/format"
)

func with(name, value string) request { return request{headers: pairs{{name, value}}} }

func listing(name, value string) request {
	return request{headers: pairs{{name, value}}, listed: strings.ToLower(name)}
}

func (s *set) requests() {
	s.requestBase()
	s.bankHeaders()
	s.headerValues()
	s.headerList()
	s.targets()
}

func (s *set) requestBase() {
	s.group("request-base", "The signature base is these lines", "The **request digest** is SM3 of the base", "SM3 of the body as sent", "No body: SM3 of nothing")
	s.accept("a plain POST", request{})
	s.accept("a GET without body or query", request{method: "GET", target: "/accounts", body: becomes("")})
	s.accept("a body that is not text", request{body: becomes("\x00\xff\r\n\x80")})
	s.accept("an empty query", request{target: "/accounts?"})
	s.accept("a query with a second question mark", request{target: "/accounts?a=?&b"})
	s.accept("a query that is neither sorted nor decoded", request{target: "/accounts?b=%2f&a=1+2&a=%E4%B8%AD"})
	s.accept("a host in upper case", with("Host", "API.Bank.Example"))
	s.accept("a host with port 443", with("Host", authority+":443"))
	s.accept("a host with port 80", with("Host", authority+":80"))
	for _, host := range []string{authority + ":8443", authority + ":8080", "[2001:db8::80]"} {
		s.accept("the host "+host, request{headers: pairs{{"Host", host}}, gateway: func(in *input) { in.Authority = host }})
	}
	s.accept("a bearer token", with("Authorization", "Bearer MiXed.Case-token"))
	s.accept("a DPoP token and proof", request{headers: pairs{{"Authorization", "DPoP abc"}, {"DPoP", "a.b.c"}}, listed: "dpop"})
	s.accept("the MCP headers", request{
		headers: pairs{{"MCP-Protocol-Version", "2026-07-28"}, {"Mcp-Method", "tools/call"}, {"Mcp-Name", "balance"}, {"Mcp-Param-Region", "north"}},
		listed:  "mcp-param-region",
	})
	for _, odd := range oddKeys {
		s.accept("with a key that has "+odd.what, request{key: odd.key})
	}
	for _, f := range []fault{
		{"without its last line feed", shorten(1)},
		{"with CRLF", replaceAll("\n", "\r\n")},
		{"with a space after each colon", replaceAll(":", ": ")},
		{"without its empty lines", replaceAll("mcp-name:\n", "")},
		{"without the question mark", replaceAll("?", "")},
	} {
		s.add("A base "+f.what, request{base: f.edit}.refused(401, "bad_signature"))
	}

	s.group("request-covered", "No unsigned header affects routing or authorisation")
	full := request{listed: "content-type", headers: pairs{
		{"Authorization", "Bearer t1"}, {"Content-Type", "application/json"},
		{"MCP-Protocol-Version", "2026-07-28"}, {"Mcp-Method", "tools/call"}, {"Mcp-Name", "balance"},
	}}
	changed := func(what string, change func(*input)) {
		full.gateway = change
		s.add("Changed on the way: "+what, full.refused(401, "bad_signature"))
	}
	changed("the method", func(in *input) { in.Method = "PUT" })
	changed("the path", func(in *input) { in.Target = "/Payments?dry=1" })
	changed("the query", func(in *input) { in.Target = "/payments?dry=0" })
	changed("the host", func(in *input) { in.Headers[0][1], in.Authority = "other.example", "other.example" })
	changed("the app", func(in *input) { in.Headers[1][1], in.Apps["crm"] = "crm", in.Apps[appID] })
	for _, to := range (pairs{
		{"Bank-Timestamp", "1800000001"}, {"Bank-Nonce", toHex(fixed("other", 16))}, {"Bank-Body-Digest", toHex(hash(""))},
		{"Authorization", "Bearer t2"}, {"Authorization", "DPoP t1"}, {"Content-Type", "text/plain"},
		{"MCP-Protocol-Version", "2025-11-25"}, {"Mcp-Method", "tools/list"}, {"Mcp-Name", "transfer"},
	}) {
		changed(to[0]+" to "+to[1][:min(10, len(to[1]))], func(in *input) { in.Headers[slices.IndexFunc(in.Headers, named(to[0]))] = to })
	}
	s.add("A header added on the way is not covered", request{gateway: func(in *input) {
		in.Headers = append(in.Headers, [2]string{"traceparent", "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"})
	}}.admitted())

	s.group("request-signature", "Base64 signature of the base below", "A signature of 64 bytes whose r or s is out of range is well formed, and does not verify")
	for _, how := range goodSignatures {
		s.add("A signature with "+how.what, request{signing: how.signing}.admitted())
	}
	for _, how := range falseSignatures {
		s.add("A signature with "+how.what, request{signing: how.signing}.refused(401, "bad_signature"))
	}
	for _, how := range malformedSignatures {
		s.add("A signature with "+how.what, request{signing: how.signing}.malformed())
	}
	for _, f := range badBase64 {
		s.add("Base64 "+f.what, request{signature: f.edit}.malformed())
	}
}

func (s *set) bankHeaders() {
	s.group("request-bank", "A request that breaks one of these rules is malformed", "1–64 characters of", "Key ID of the partner's signing key",
		"Unix seconds, decimal, no leading zero", "`Bank-Nonce` | 16 random bytes, hex", "Each `Bank-*` header appears once, in the form above", "One that the table lacks is ignored", "Even that one may not be empty")
	longest := "Az09._-" + filler(57)
	s.accept("an app ID of 64 characters", request{headers: pairs{{"Bank-App-Id", longest}}, gateway: func(in *input) {
		in.Apps = map[string][]format.Key{longest: in.Apps[appID]}
	}})
	s.reject("an app ID of 65 characters", with("Bank-App-Id", longest+"a"))
	s.reject("an app ID with a slash", with("Bank-App-Id", "erp/1"))
	s.reject("an empty app ID", with("Bank-App-Id", ""))
	for _, name := range []string{"Host", "Bank-App-Id", "Bank-Key-Id", "Bank-Timestamp", "Bank-Nonce", "Bank-Body-Digest", "Bank-Signature"} {
		s.add("No "+name, request{without: name}.malformed())
		s.add("The same "+name+" twice", request{gateway: func(in *input) {
			in.Headers = append(in.Headers, [2]string{strings.ToLower(name), header(in.Headers, name)})
		}}.malformed())
	}
	usual, _, _ := request{}.build()
	for _, name := range []string{"Bank-Key-Id", "Bank-Nonce", "Bank-Body-Digest"} {
		s.add(name+" in upper case", with(name, strings.ToUpper(header(usual.Headers, name))).malformed())
		s.add(name+" a byte short", with(name, header(usual.Headers, name)[2:]).malformed())
	}
	for _, f := range []fault{{"a leading zero", prefix("0")}, {"a sign", prefix("+")}, {"a fraction", suffix(".0")}} {
		s.add("A timestamp with "+f.what, with("Bank-Timestamp", f.edit(timestamp)).malformed())
	}
	s.add("An unknown Bank header", with("Bank-Future", "1").admitted())
	s.add("An unknown Bank header that is empty", with("Bank-Future", "").malformed())
	s.add("An unknown Bank header that is not ASCII", with("Bank-Future", "é").malformed())
	s.add("An unknown Bank header twice", request{headers: pairs{{"Bank-Future", "1"}, {"Bank-Future", "1"}}}.malformed())
}

func (s *set) headerValues() {
	s.group("request-values", "Header names match in any letter case", "Values are taken without surrounding spaces and tabs",
		"appears at most once and holds only 0x20–0x7E", "A signer joins repeated", "Only a listed header may be empty", "`Authorization` is a scheme, one space and a token without spaces")
	s.accept("a name in mixed case", listing("cOnTeNt-TyPe", "application/json"))
	s.accept("a value among spaces and tabs", listing("Content-Type", " \ttext/plain;  charset=utf-8\t "))
	s.accept("a listed header that is empty", listing("Accept", ""))
	s.accept("an unsigned header that is repeated and not ASCII", request{headers: pairs{{"X-Note", "é"}, {"X-Note", "2"}}})
	for _, name := range []string{"Accept", "A2A-Extensions"} {
		repeated := request{headers: pairs{{name, "b/1"}, {name, "a/2"}}, listed: strings.ToLower(name)}
		s.add("Join repeated "+name, repeated.signed())
		s.add("Refuse repeated "+name, repeated.malformed())
	}
	s.reject("a repeated Content-Type", request{headers: pairs{{"Content-Type", "a/b"}, {"content-type", "a/b"}}, listed: "content-type"})
	s.reject("a repeated Mcp-Name", request{headers: pairs{{"Mcp-Name", "a"}, {"Mcp-Name", "b"}}})
	s.reject("a repeated Authorization", request{headers: pairs{{"Authorization", "Bearer a"}, {"Authorization", "Bearer a"}}})
	s.reject("a value that is not ASCII", listing("Idempotency-Key", "clé"))
	s.reject("a tab inside a value", listing("Idempotency-Key", "a\tb"))
	s.reject("DEL in a value", with("Mcp-Name", "a\x7fb"))
	s.reject("a line feed that would add a line to the base", with("Mcp-Method", "a\nmcp-name:b"))
	s.reject("an empty Mcp-Name", with("Mcp-Name", ""))
	s.reject("an empty Authorization", with("Authorization", ""))
	s.reject("a scheme without a token", with("Authorization", "Bearer"))
	s.reject("two spaces before the token", with("Authorization", "Bearer  abc"))
	s.reject("a space in the token", with("Authorization", "Bearer a b"))
}

func (s *set) headerList() {
	s.group("request-list", "lower case, strictly ascending, joined by `;`", "Left out when there are none", "A listed header must be present",
		"The list never names", "`Connection` names no header that feeds the base", "When present, these must be listed")
	var all pairs
	names := []string{"a2a-extensions", "a2a-version", "accept", "content-encoding", "content-type", "dpop", "idempotency-key", "last-event-id", "mcp-param-a", "origin"}
	for _, name := range names {
		all = slices.Insert(all, 0, [2]string{name, "of " + name})
		s.add("Unlisted "+name, with(name, "1").malformed())
	}
	s.accept("every header that must be listed", request{headers: all, listed: strings.Join(names, ";")})
	s.accept("further headers in byte order", request{
		headers:  pairs{{"X_a", "1"}, {"X-b", "2"}, {"X1", "3"}, {"Xa", "4"}, {"X-Unsigned", "5"}},
		alsoSign: []string{"xa", "x_a", "x1", "x-b", "x-absent"}, listed: "x-b;x1;x_a;xa",
	})
	for _, list := range (pairs{
		{"out of order", "origin;accept"}, {"with a name twice", "accept;accept;origin"}, {"in upper case", "Accept;origin"},
		{"joined by commas", "accept,origin"}, {"with a space", "accept; origin"}, {"with a last semicolon", "accept;origin;"},
		{"with an absent header", "accept;origin;x-absent"},
	}) {
		s.add("A list "+list[0], request{headers: pairs{{"Accept", "*/*"}, {"Origin", "https://erp.example"}}, listed: list[1]}.malformed())
	}
	s.add("An empty list", with("Bank-Signed-Headers", "").malformed())
	for _, never := range (pairs{
		{"host", authority}, {"authorization", "Bearer a"}, {"content-length", "19"}, {"bank-nonce", nonce}, {"bank-future", "1"},
		{"mcp-protocol-version", "1"}, {"mcp-method", "a"}, {"mcp-name", "a"}, {"connection", "close"}, {"keep-alive", "timeout=5"},
		{"proxy-authorization", "Basic a"}, {"te", "trailers"}, {"trailer", "x"}, {"transfer-encoding", "chunked"}, {"upgrade", "h2c"},
	}) {
		s.add("A list with "+never[0], listing(never[0], never[1]).malformed())
	}
	s.accept("a Connection that names an unsigned header", with("Connection", "close, X-Hop"))
	s.add("A Connection that names a listed header", request{headers: pairs{{"Accept", "*/*"}, {"Connection", "close, Accept"}}, listed: "accept"}.malformed())
	s.add("A Connection that names Authorization", request{headers: pairs{{"Authorization", "Bearer a"}, {"Connection", "authorization"}}}.malformed())
}

func (s *set) targets() {
	s.group("request-target", "The target is in origin form and holds only 0x21–0x7E", "Its path has no `//`", "no bad escape, and no escaped control character")
	for _, target := range (pairs{
		{"the root", "/"}, {"a last slash", "/a/"}, {"dots inside segments", "/.well-known/a..b/..."}, {"a colon", "/message:stream"},
		{"harmless escapes in either case", "/%E4%b8%AD%20%41"}, {"a query with what a path may not have", `/a?//../\;%2F%zz`},
	}) {
		s.accept(target[0], request{target: target[1]})
	}
	for _, target := range (pairs{
		{"absolute form", "https://" + authority + "/a"}, {"asterisk form", "*"}, {"a space", "/a b"}, {"a query that is not ASCII", "/a?q=中"},
		{"a fragment", "/a?b#c"}, {"an empty segment", "/a//b"}, {"a dot segment", "/a/./b"}, {"a parent segment", "/a/../b"},
		{"a last parent segment", "/a/..?b"}, {"a backslash", `/a\b`}, {"a semicolon", "/a;b"},
		{"an escape that is not hex", "/a%zz"}, {"a cut escape", "/a%4"},
	}) {
		s.reject(target[0], request{target: target[1]})
	}
	for _, escape := range []string{"00", "1F", "7f", "2F", "5c", "2e", "3A", "3B", "3F", "23", "25"} {
		s.reject("the escape %"+escape, request{target: "/a%" + escape + "b"})
	}
}
