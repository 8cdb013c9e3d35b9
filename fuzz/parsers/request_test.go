package parsers

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/envelope"
)

// whole compiles a pattern that must match all of a text.
func whole(pattern string) *regexp.Regexp { return regexp.MustCompile(`^(?s:` + pattern + `)$`) }

const (
	lowerToken = "[-a-z0-9!#$%&'*+.^_`|~]+"
	token      = "[-A-Za-z0-9!#$%&'*+.^_`|~]+"
	appID      = `[-A-Za-z0-9._]{1,64}`
	hopByHop   = `connection|keep-alive|proxy-.*|te|trailer|transfer-encoding|upgrade`
	ownLine    = `host|authorization|bank-.*|mcp-protocol-version|mcp-method|mcp-name`
	// signature64 is the base64 of 64 bytes that re-encodes to itself.
	signature64 = `[A-Za-z0-9+/]{85}[AQgw]==`
)

// Section 2 of the profile.
var (
	isToken      = whole(token)
	isLowerToken = whole(lowerToken)
	isPrintable  = whole(`[ -~]*`)
	isTarget     = whole(`/[!"$-~]*`)
	evasivePath  = regexp.MustCompile(`(?i)//|/\.\.?(/|$)|[\\;]|%([01].|7f|2f|5c|2e|3a|3b|3f|23|25)|%.?([^0-9a-f]|$)`)
	hasOwnLine   = whole(ownLine)
	neverListed  = whole(ownLine + `|content-length|` + hopByHop)
	mustBeListed = whole(`accept|a2a-extensions|a2a-version|content-encoding|content-type|dpop|idempotency-key|last-event-id|origin|mcp-param-.*`)
	defaultPort  = regexp.MustCompile(`:(80|443)$`)
	headerForms  = map[string]*regexp.Regexp{
		"bank-app-id":      whole(appID),
		"bank-key-id":      whole(`[0-9a-f]{32}`),
		"bank-timestamp":   whole(`0|[1-9][0-9]*`),
		"bank-nonce":       whole(`[0-9a-f]{32}`),
		"bank-body-digest": whole(`[0-9a-f]{64}`),
		"bank-signature":   whole(signature64),
		"authorization":    whole(`(` + token + ` [!-~]+)?`),
	}
)

func lowerASCII(text string) string {
	lower := []byte(text)
	for i, c := range lower {
		if 'A' <= c && c <= 'Z' {
			lower[i] += 'a' - 'A'
		}
	}
	return string(lower)
}

// referenceBase returns the signature base, or nothing for a malformed request.
func referenceBase(r envelope.Request) string {
	all, one := map[string][]string{}, map[string]string{}
	for name, values := range r.Header {
		name = lowerASCII(name)
		all[name], one[name] = append(all[name], values...), strings.Trim(values[0], " \t")
	}
	var listed []string
	if list := one["bank-signed-headers"]; list != "" {
		listed = strings.Split(list, ";")
	}
	feedsBase := func(name string) bool { return hasOwnLine.MatchString(name) || slices.Contains(listed, name) }
	path, query, _ := strings.Cut(r.Target, "?")
	authority := defaultPort.ReplaceAllString(lowerASCII(one["host"]), "")

	ok := isToken.MatchString(r.Method) && isTarget.MatchString(r.Target) && !evasivePath.MatchString(path) && authority != ""
	for name, form := range headerForms {
		ok = ok && form.MatchString(one[name])
	}
	for i, name := range listed {
		ok = ok && isLowerToken.MatchString(name) && !neverListed.MatchString(name) && all[name] != nil && (i == 0 || listed[i-1] < name)
	}
	for name, values := range all {
		if feedsBase(name) {
			ok = ok && len(values) == 1 && isPrintable.MatchString(one[name]) && (one[name] != "" || slices.Contains(listed, name))
		} else {
			ok = ok && !mustBeListed.MatchString(name)
		}
	}
	for name := range strings.SplitSeq(strings.Join(all["connection"], ","), ",") {
		ok = ok && !feedsBase(lowerASCII(strings.Trim(name, " \t")))
	}
	if !ok {
		return ""
	}

	scheme, credential, _ := strings.Cut(one["authorization"], " ")
	base := fmt.Sprintf("BANK-REQUEST-v1\n@authority:%s\n@method:%s\n@path:%s\n@query:?%s\n", authority, r.Method, path, query)
	for _, name := range []string{"app-id", "key-id", "timestamp", "nonce", "body-digest"} {
		base += name + ":" + one["bank-"+name] + "\n"
	}
	base += fmt.Sprintf("token-scheme:%s\ntoken-digest:%x\n", lowerASCII(scheme), sm3Of(credential))
	for _, name := range []string{"mcp-protocol-version", "mcp-method", "mcp-name"} {
		base += name + ":" + one[name] + "\n"
	}
	base += "signed-headers:" + one["bank-signed-headers"] + "\n"
	for _, name := range listed {
		base += name + ":" + one[name] + "\n"
	}
	return base
}

// headerOf reads lines of name:value.
func headerOf(lines string) map[string][]string {
	header := map[string][]string{}
	for line := range strings.SplitSeq(lines, "\n") {
		if name, value, ok := strings.Cut(line, ":"); ok {
			header[name] = append(header[name], value)
		}
	}
	return header
}

func FuzzRequestBase(f *testing.F) {
	bank := fmt.Sprintf("Host: Bank.example:443\nBank-App-Id: app\nBank-Key-Id: %032x\nBank-Timestamp: 1790000000\n"+
		"Bank-Nonce: %032x\nBank-Body-Digest: %064x\nBank-Signature: %s==\n", 1, 2, 3, strings.Repeat("A", 86))
	f.Add("GET", "/", bank, "")
	f.Add("POST", "/mcp/%41?a=/../%zz", bank, "Authorization: DPoP a.b\nMcp-Name:\tx \nAccept: */*\nx-a:\nBank-Signed-Headers: accept;x-a\nConnection: close, te")
	f.Add("GET", "/a/%2e./b", bank, "Mcp-Param-A: 1\naccept: a\nAccept: b\nConnection: Host")
	f.Fuzz(func(t *testing.T, method, target, bankLines, otherLines string) {
		request := envelope.Request{Method: method, Target: target, Header: headerOf(bankLines + "\n" + otherLines)}
		want := referenceBase(request)
		if got, err := envelope.ParseRequest(request); err != nil && (want != "" || !errors.Is(err, envelope.MalformedRequest)) {
			t.Fatalf("refused with %v, but the base is %q", err, want)
		} else if err == nil && string(got.Base) != want {
			t.Fatalf("the base is %q, want %q", got.Base, want)
		}

		signed, err := envelope.SignRequest(request, nil, "app", bankKey, "x-a")
		if err != nil {
			return
		}
		request.Header = map[string][]string{}
		for name, value := range signed.Header {
			request.Header[name] = []string{value}
		}
		if want := referenceBase(request); string(signed.Base) != want {
			t.Fatalf("signed %q, but sends a request whose base is %q", signed.Base, want)
		}
	})
}
