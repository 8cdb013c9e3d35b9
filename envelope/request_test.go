package envelope

import (
	"errors"
	"strings"
	"testing"
	"time"
)

func signedForTest() Request {
	r := Request{"POST", "/mcp?a=%2F;b", map[string][]string{
		"Host": {"Bank.example:443"}, "Accept": {"a/b", " c/d"}, "Authorization": {"DPoP token"},
		"Mcp-Name": {"n"}, "X-Extra": {""}, "Cookie": {"unsigned"},
	}}
	s := must(SignRequest(r, []byte("body"), "app", partnerKey, "x-extra", "x-absent"))
	r.Header = map[string][]string{}
	for name, value := range s.Header {
		r.Header[name] = []string{value}
	}
	return r
}

func TestSignedRequestVerifies(t *testing.T) {
	r := signedForTest()
	r.Header["User-Agent"] = []string{"unsigned, so", "anything goes: é"}
	s := must(ParseRequest(r))
	if err := errors.Join(s.Verify(public(partnerKey)), s.CheckTime(time.Now(), time.Minute)); err != nil {
		t.Fatal(err)
	}
	if s.Authority != "bank.example" || s.Header["accept"] != "a/b, c/d" || s.Header[headerSignedHeaders] != "accept;x-extra" {
		t.Errorf("signed the wrong things:\n%s", s.Base)
	}
	if s.Header["cookie"]+s.Header["user-agent"] != "" {
		t.Error("an unsigned header is reported as covered")
	}
}

func TestUnsignedRequestIsCalledThat(t *testing.T) {
	_, err := ParseRequest(Request{Method: "GET", Target: "/", Header: map[string][]string{"Host": {"bank.example"}, "Accept": {"*/*"}}})
	if !errors.Is(err, MalformedRequest) || !strings.Contains(err.Error(), "is not signed") {
		t.Errorf("got %v", err)
	}
}

func TestMalformedHeaders(t *testing.T) {
	type header = map[string][]string
	for name, changes := range map[string]header{
		"no host":               {"host": nil},
		"no app":                {headerAppID: nil},
		"long app":              {headerAppID: {strings.Repeat("a", 65)}},
		"app with a slash":      {headerAppID: {"a/b"}},
		"upper-case hex":        {headerNonce: {strings.Repeat("AB", 16)}},
		"short key ID":          {headerKeyID: {"ab"}},
		"short digest":          {headerBodyDigest: {"ab"}},
		"leading zero":          {headerTimestamp: {"01798156800"}},
		"signed number":         {headerTimestamp: {"+1798156800"}},
		"DER signature":         {headerSignature: {strings.Repeat("A", 96)}},
		"loose base64":          {headerSignature: {strings.Repeat("A", 85) + "B=="}},
		"repeat in other case":  {"Bank-App-Id": {"app"}},
		"repeated listed":       {"accept": {"a/b", "c/d"}},
		"empty MCP header":      {"mcp-name": {""}},
		"non-ASCII value":       {"x-extra": {"é"}},
		"inner tab":             {"x-extra": {"a\tb"}},
		"token with a space":    {"authorization": {"DPoP  token"}},
		"scheme alone":          {"authorization": {"DPoP"}},
		"listed but absent":     {"x-extra": nil},
		"unsorted list":         {headerSignedHeaders: {"x-extra;accept"}},
		"repeat in the list":    {headerSignedHeaders: {"accept;accept"}},
		"upper case in list":    {headerSignedHeaders: {"X-Extra;accept"}},
		"empty list":            {headerSignedHeaders: {""}, "accept": nil},
		"host listed":           {headerSignedHeaders: {"accept;host"}},
		"hop-by-hop listed":     {headerSignedHeaders: {"accept;te"}, "te": {"trailers"}},
		"unlisted origin":       {"Origin": {"null"}},
		"unlisted parameter":    {"Mcp-Param-X": {"1"}},
		"connection drops one":  {"Connection": {"close", "keep-alive, X-Extra"}},
		"connection drops auth": {"Connection": {"authorization"}},
	} {
		r := signedForTest()
		for name, values := range changes {
			r.Header[name] = values
		}
		if _, err := ParseRequest(r); !errors.Is(err, MalformedRequest) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestTargets(t *testing.T) {
	for _, target := range []string{
		"", "*", "http://a/b", "/a b", "/é", "/a#b", "/?a#b", "//a", "/a//b", "/.", "/a/./b", "/a/..", "/a/..?x", `/a\b`, "/a;b",
		"/%", "/%4", "/%zz", "/%00", "/%1f", "/%7F", "/%2f", "/%5C", "/%2e", "/%3A", "/%3b", "/%3F", "/%23", "/%25",
	} {
		if err := checkTarget(target); !errors.Is(err, MalformedRequest) {
			t.Errorf("%q: got %v", target, err)
		}
	}
	for _, target := range []string{"/", "/a/", "/.well-known/a..b", "/a%20%E5%8D%8E", "/t/1:cancel", "/a?//../%;%2f?"} {
		if err := checkTarget(target); err != nil {
			t.Errorf("%q: %v", target, err)
		}
	}
}

func TestEverySignedPartIsCovered(t *testing.T) {
	for name, change := range map[string]func(*Request){
		"method":   func(r *Request) { r.Method = "PUT" },
		"path":     func(r *Request) { r.Target = "/mcq?a=%2F;b" },
		"query":    func(r *Request) { r.Target = "/mcp?a=%2f;b" },
		"host":     func(r *Request) { r.Header["host"][0] = "bank.example:444" },
		"token":    func(r *Request) { r.Header["authorization"][0] += "x" },
		"scheme":   func(r *Request) { r.Header["authorization"][0] = "Bearer token" },
		"MCP name": func(r *Request) { delete(r.Header, "mcp-name") },
		"listed":   func(r *Request) { r.Header["x-extra"][0] = "x" },
		"zero r,s": func(r *Request) { r.Header[headerSignature][0] = strings.Repeat("A", 86) + "==" },
		"huge r,s": func(r *Request) { r.Header[headerSignature][0] = strings.Repeat("/", 85) + "w==" },
	} {
		r := signedForTest()
		change(&r)
		if err := must(ParseRequest(r)).Verify(public(partnerKey)); !errors.Is(err, BadSignature) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestBodyAndTimeChecks(t *testing.T) {
	s := must(ParseRequest(signedForTest()))
	for body, want := range map[string]error{"body": nil, "bodx": BodyMismatch, "": BodyMismatch, "body!": RequestTooLarge} {
		if _, err := s.ReadBody(strings.NewReader(body), 4); !errors.Is(err, want) {
			t.Errorf("body %q: got %v, want %v", body, err, want)
		}
	}
	for offset, want := range map[int64]error{-301: StaleTimestamp, -300: nil, 300: nil, 301: StaleTimestamp} {
		if err := s.CheckTime(time.Unix(s.Timestamp+offset, 0), 300*time.Second); !errors.Is(err, want) {
			t.Errorf("%+d s: got %v, want %v", offset, err, want)
		}
	}
}
