package explain

import (
	"fmt"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/emmansun/gmsm/sm3"

	"github.com/qifeng-gateway/qifeng/envelope"
)

// with returns a base in which one line has another value.
func with(base, name, value string) string {
	before, rest, _ := strings.Cut(base, "\n"+name+":")
	_, after, _ := strings.Cut(rest, "\n")
	return before + "\n" + name + ":" + value + "\n" + after
}

var firstColon = regexp.MustCompile(`(?m)^([^:\n]*):`)

// bases returns what may have been signed in place of the right one.
func bases(r *Request, parsed *envelope.SignedRequest, hints Hints) []guess[string] {
	base := string(parsed.Base)
	guesses := []guess[string]{{"", base}}
	add := func(other, format string, args ...any) {
		if !slices.ContainsFunc(guesses, func(g guess[string]) bool { return g.value == other }) {
			guesses = append(guesses, guess[string]{fmt.Sprintf(format, args...), other})
		}
	}
	for _, authority := range slices.Concat(hints.Authorities, otherAuthorities(r)) {
		add(with(base, "@authority", authority), "It was signed for the Host %q, and the gateway reads %q. Sign the Host that arrives, in lower case and without :80 or :443.", authority, parsed.Authority)
	}
	for _, target := range slices.Concat(hints.Targets, otherTargets(r)) {
		path, query, _ := strings.Cut(target, "?")
		add(with(with(base, "@path", path), "@query", "?"+query), "It was signed for the path and query %q, and sent to %q. Sign the very bytes that arrive.", target, r.Target)
	}
	_, query, _ := strings.Cut(r.Target, "?")
	scheme, _, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	add(with(base, "@query", query), "The @query line lacks its ?, which it has even with no query.")
	add(with(base, "@path", r.Target), "The @path line holds the query too.")
	add(with(base, "@method", strings.ToLower(r.Method)), "The @method line is in lower case.")
	add(with(base, "token-scheme", scheme), "The token-scheme line is not in lower case.")
	add(with(base, "token-digest", ""), "The token-digest line is empty. Without a token, it has the SM3 of nothing.")
	add(with(base, "token-digest", fmt.Sprintf("%x", sm3.Sum([]byte(r.Header.Get("Authorization"))))), "The token-digest covers the scheme too.")
	add(with(with(base, "token-scheme", ""), "token-digest", fmt.Sprintf("%x", sm3.Sum(nil))), "Authorization was added after signing.")
	add(with(with(with(base, "mcp-protocol-version", ""), "mcp-method", ""), "mcp-name", ""), "The MCP headers were added after signing.")
	add(with(base, "timestamp", fmt.Sprint(parsed.Timestamp/1000)), "The base has the timestamp in seconds, and the header does not.")
	add(strings.TrimSuffix(base, "\n"), "The base lacks its final line feed.")
	add(strings.ReplaceAll(base, "\n", "\r\n"), "The base's lines end in CRLF. End each in LF.")
	add(firstColon.ReplaceAllString(base, "$1: "), "The base has a space after each colon.")
	if hints.Base != nil {
		add(string(hints.Base), "The signature is over your base, which is not the gateway's.")
	}
	return guesses
}

func otherAuthorities(r *Request) []string {
	sent := r.Header.Get("Host")
	host, port, err := net.SplitHostPort(sent)
	if err != nil {
		host = sent
	}
	others := []string{sent, host, host + ":443", host + ":80", host + ":8443", host + ":8080", "https://" + sent, "http://" + sent, "localhost:" + port, "127.0.0.1:" + port}
	for _, forwarded := range r.Header.Values("X-Forwarded-Host") {
		others = append(others, envelope.Authority(forwarded))
	}
	return others
}

func otherTargets(r *Request) []string {
	path, query, _ := strings.Cut(r.Target, "?")
	suffix := r.Target[len(path):]
	plainPath, _ := url.PathUnescape(path)
	plainQuery, _ := url.QueryUnescape(query)
	others := []string{
		path, path + "/" + suffix, strings.TrimSuffix(path, "/") + suffix, path[1:] + suffix, plainPath + suffix, plainPath + "?" + plainQuery,
		path + "?" + strings.Join(slices.Sorted(strings.SplitSeq(query, "&")), "&"), r.Header.Get("X-Forwarded-Prefix") + r.Target,
	}
	for i, prefixes := 1, 0; i < len(path) && prefixes < 8; i++ { // a base URL's part that the signer did not see
		if path[i] == '/' {
			others, prefixes = append(others, r.Target[i:]), prefixes+1
		}
	}
	return append(others, r.Header.Values("X-Original-URI")...)
}

func inMilliseconds(parsed *envelope.SignedRequest) (guesses []guess[string]) {
	for millisecond := range 1000 {
		base := with(string(parsed.Base), "timestamp", fmt.Sprintf("%d%03d", parsed.Timestamp, millisecond))
		guesses = append(guesses, guess[string]{"The base has the timestamp in milliseconds. Use the header's Unix seconds.", base})
	}
	return guesses
}
