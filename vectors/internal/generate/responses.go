package main

import "strings"

func (s *set) heads() {
	// Both forms of answer start with a head.
	refuse := func(what string, members object, classes ...string) {
		s.add("A response "+what, response{head: head{members: members}}.fails(classes...))
		s.add("A stream "+what, stream{head: head{members: members}}.fails(0, classes...))
	}
	s.group("head-request", "Every sealed answer starts with a head record", "The caller. A live verifier requires its own", "A live verifier requires that of the request it sent", "It makes this answer's hashes unguessable")
	refuse("for another app", object{"app_id": "crm"}, "wrong_request")
	refuse("for the app in upper case", object{"app_id": "ERP"}, "wrong_request")
	refuse("to another request", object{"request_digest": toHex(hash("other"))}, "wrong_request")
	for _, name := range []string{"app_id", "headers", "request_digest", "response_id", "status"} {
		s.add("A head without "+name, response{head: head{members: object{name: nil}}}.fails("malformed"))
	}

	s.group("head-suite", "`suite` | `SM2-SM3-SM4GCM`", "`version` | 1", "Any other `suite` or `version` is refused")
	refuse("of another suite", object{"suite": "SM2-SM3-SM4CBC"}, "unsupported")
	refuse("of version 2", object{"version": 2}, "unsupported")
	refuse("of version 0", object{"version": 0}, "unsupported")
	refuse("without a suite", object{"suite": nil}, "malformed", "unsupported")
	refuse("without a version", object{"version": nil}, "malformed", "unsupported")

	s.group("head-headers", "Object, possibly empty: response headers, names in lower case", "An adapter passes on these and no others", "which never has `content-length`")
	s.add("No headers", response{head: withHeaders(map[string]string{})}.passes())
	s.add("Several headers", response{head: withHeaders(map[string]string{"etag": `"v1"`, "vary": "accept, origin", "x-path": `a\b`})}.passes())
	s.add("Names that JavaScript orders otherwise", response{head: withHeaders(map[string]string{"10": "a", "9": "b", "constructor": "c"})}.passes())
	s.add("Transport headers are not passed on", response{wireHeaders: func(h pairs) pairs {
		return append(h, pairs{{"Content-Type", "text/html"}, {"Location", "https://other.example/"}}...)
	}}.passes())
	for _, name := range []string{"ETag", "two words", "content-length", "content-encoding", "set-cookie", "connection", "transfer-encoding"} {
		s.add("A header named "+name, response{head: withHeaders(map[string]string{name: "1"})}.fails("malformed"))
	}
	s.add("A header that is a number", response{head: head{members: object{"headers": object{"age": 1}}}}.fails("malformed"))
	s.add("A header twice", response{head: head{record: replace(`"content-type":"[^"]*"`, "$0,$0")}}.fails("malformed"))
	s.add("Headers out of order", response{head: head{record: replace(`"content-type"`, `"etag":"1",$0`)}}.fails("malformed"))

	s.group("head-status", "HTTP status; 200 for a stream", "Optional, streams only: section 6.2")
	s.add("A sealed 404", response{status: 404}.passes())
	s.add("A sealed redirect", response{status: 302}.passes())
	s.add("A status of 600", response{status: 600}.fails("malformed"))
	s.add("A status of 199", response{status: 199}.fails("malformed"))
	s.add("A stream of status 201", stream{head: head{members: object{"status": 201}}}.fails(0, "malformed", "broken_chain"))
	s.add("A response with resume_after", response{head: head{members: object{"resume_after": 1}}}.fails("malformed"))
}

func (s *set) responses() {
	s.group("response-body", "The body travels as it is", "The transport status must equal the head's", `C0 = SM3("BANK-RESPONSE-v1`, "Payloads are never parsed or canonicalised")
	s.add("A JSON body", response{}.passes())
	s.add("An empty body", response{status: 204, body: becomes("")}.passes())
	s.add("A body that is not text", response{body: becomes("\x00\xff\xfe\r\n")}.passes())
	s.add("A body with a byte-order mark", response{body: prefix("\ufeff")}.passes())
	s.add("A 19-digit amount in untidy JSON", response{body: becomes(`{ "b":9223372036854775807, "a":1.10 }`)}.passes())
	s.add("Header names in lower case", response{wireHeaders: func(h pairs) pairs {
		return pairs{{"bank-seal", h[1][1]}, {"bank-head", h[0][1]}}
	}}.passes())
	s.add("A changed body", response{wireBody: replaceAll("100", "900")}.fails("broken_chain"))
	s.add("A body with a line feed added", response{wireBody: suffix("\n")}.fails("broken_chain"))
	s.add("A body removed", response{wireBody: becomes("")}.fails("broken_chain"))
	s.add("A changed head", response{wireHead: func(text string) string {
		return toBase64(strings.Replace(fromBase64(text), "json", "html", 1))
	}}.fails("broken_chain"))
	s.add("An error passed off as a success", response{status: 403, wireStatus: 200}.fails("broken_chain"))
	s.add("A chain over the body and not its digest", response{chain: func(head, body string) string {
		return hash("BANK-BODY-v1\n" + hash("BANK-RESPONSE-v1\n"+head) + body)
	}}.fails("broken_chain"))
	s.add("The seal of a stream's head", response{body: becomes(""), chain: func(head, _ string) string {
		return hash("BANK-SSE-STARTED-v1\n" + head)
	}}.fails("broken_chain"))

	s.group("response-unsealed", "An unsealed answer proves nothing", "passes on nothing from such an answer", "two headers carry base64 of the records")
	sending := func(status int, headers func(pairs) pairs) response {
		return response{status: status, wireHeaders: headers}
	}
	s.add("A bare 200", sending(200, func(pairs) pairs { return nil }).fails("unsealed"))
	s.add("A refusal", sending(401, func(pairs) pairs { return pairs{{"Bank-Error", "replayed"}} }).fails("unsealed"))
	s.add("A redirect", sending(307, func(pairs) pairs { return pairs{{"Location", "https://other.example/"}} }).fails("unsealed"))
	s.add("A head without a seal", sending(200, func(h pairs) pairs { return h[:1] }).fails("unsealed"))
	s.add("A seal without a head", sending(200, func(h pairs) pairs { return h[1:] }).fails("unsealed"))
	s.add("Bank-Head twice", sending(200, func(h pairs) pairs { return append(h, h[0]) }).fails("malformed"))
	s.add("The empty seal of a stream", response{wireSeal: becomes(toBase64("{}"))}.fails("malformed", "unsealed"))
}
