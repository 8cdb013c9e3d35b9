package a2a

import (
	"cmp"
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// AllowedURLs are the places that a part may point to. They are compared, and never fetched.
type AllowedURLs []AllowedURL

// An AllowedURL covers itself and what is below it.
type AllowedURL struct{ origin, path string }

var (
	defaultPorts = map[string]string{"http": "80", "https": "443"}

	// plainURL leaves out what parsers split differently: a user, a backslash, a space, and escapes in the host.
	plainURL = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9+.-]*://([A-Za-z0-9._-]+|\[[0-9A-Fa-f:]+\])(:[0-9]+)?([/?#][^\\\pZ\pC]*)?$`)
	// evasivePath could climb out of a folder once a server has unescaped it, perhaps twice.
	evasivePath = regexp.MustCompile(`(?i);|%(2f|5c|3b|25|[01].)|/(\.|%2e|%20)+(/|$)`)
)

// ParseAllowedURL reads an entry of the list.
func ParseAllowedURL(text string) (AllowedURL, error) {
	place, ok := placeOf(text)
	if !ok || strings.ContainsAny(text, "?#*") {
		return place, errors.New("must be a URL such as https://files.bank.example/loans/, without a user, query, wildcard or dot segment")
	}
	place.path = strings.TrimSuffix(place.path, "/")
	return place, nil
}

func placeOf(text string) (AllowedURL, bool) {
	u, err := url.Parse(text)
	if err != nil || !plainURL.MatchString(text) || evasivePath.MatchString(cmp.Or(u.RawPath, u.EscapedPath())) {
		return AllowedURL{}, false
	}
	return AllowedURL{u.Scheme + " " + strings.ToLower(u.Hostname()) + " " + cmp.Or(u.Port(), defaultPorts[u.Scheme]), u.Path}, true
}

func (list AllowedURLs) allow(text string) bool {
	place, ok := placeOf(text)
	return ok && slices.ContainsFunc(list, func(allowed AllowedURL) bool {
		return place.origin == allowed.origin && strings.HasPrefix(place.path+"/", allowed.path+"/")
	})
}
