package mcp

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Origins is an allow-list, of entries from ParseOrigin.
type Origins []string

var originForm = regexp.MustCompile(`^([a-z][a-z0-9+.-]*://(?:[a-z0-9_.-]+|\[[0-9a-f:.]+\]))(:\d{1,5}|:\*)?$`)

// ParseOrigin returns an origin as a browser sends it. Its port may be *.
func ParseOrigin(entry string) (string, error) {
	parts := originForm.FindStringSubmatch(strings.TrimSuffix(strings.ToLower(strings.TrimSpace(entry)), "/"))
	if parts == nil {
		return "", fmt.Errorf("%q is not an origin in ASCII, such as https://app.example or http://localhost:*", entry)
	}
	if scheme, _, _ := strings.Cut(parts[1], ":"); scheme+parts[2] == "http:80" || scheme+parts[2] == "https:443" {
		return parts[1], nil
	}
	return parts[0], nil
}

// Allow reports whether the value of an Origin header is listed.
func (o Origins) Allow(origin string) bool {
	parts := originForm.FindStringSubmatch(origin)
	return parts != nil && (slices.Contains(o, origin) || slices.Contains(o, parts[1]+":*"))
}
