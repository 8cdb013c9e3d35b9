package a2a

import (
	"net/netip"
	"regexp"
	"slices"
	"strings"
)

var (
	// urlInText captures the host. It stops at what is not ASCII, since Chinese has no spaces.
	urlInText = regexp.MustCompile(`(?i)[a-z][a-z0-9+.-]*://(?:[^\s/?#@]*@)?(\[[^\]\s]*\]|[\w.-]+)[!#-&*-;=?-Z_a-z~]*`)
	// privateName has one label, or a suffix that public DNS lacks.
	privateName = regexp.MustCompile(`^[^.]*$|\.(localhost|local|localdomain|internal|intranet|corp|lan|svc|home\.arpa)$`)
)

// inside lists the hosts of the bank's own server, to which partners are not sent.
type inside []string

func insideOf(card Card, upstreamHost string) inside {
	hosts := inside{plainHost(upstreamHost)}
	for _, i := range slices.Concat(objectsIn(card["supportedInterfaces"]), objectsIn(card["additionalInterfaces"]), []map[string]any{card}) {
		url := textIn(i["url"])
		if !strings.Contains(url, "://") { // as gRPC's are written
			url = "grpc://" + url
		}
		if found := urlInText.FindStringSubmatch(url); found != nil {
			hosts = append(hosts, plainHost(found[1]))
		}
	}
	return hosts
}

func plainHost(host string) string { return strings.ToLower(strings.Trim(host, "[].")) }

func (hosts inside) holds(url string) bool {
	host := plainHost(urlInText.FindStringSubmatch(url)[1])
	if ip, err := netip.ParseAddr(host); err == nil {
		return slices.Contains(hosts, host) || ip.IsPrivate() || !ip.IsGlobalUnicast()
	}
	return slices.Contains(hosts, host) || privateName.MatchString(host)
}

const hiddenURL = "[removed]"

// hide takes the inside's URLs out of a JSON value, in place. A link goes with its member.
func (hosts inside) hide(value any) (_ any, hidden bool) {
	visit := func(part any) any {
		part, changed := hosts.hide(part)
		hidden = hidden || changed
		return part
	}
	switch v := value.(type) {
	case string:
		text := urlInText.ReplaceAllStringFunc(v, func(url string) string {
			if hosts.holds(url) {
				return hiddenURL
			}
			return url
		})
		return text, text != v
	case []any:
		for i := range v {
			v[i] = visit(v[i])
		}
	case map[string]any:
		for name := range v {
			if name == "uri" { // an extension's, which is a name that clients must repeat
				continue
			}
			if v[name] = visit(v[name]); strings.HasSuffix(loosely(name), "url") && strings.HasPrefix(textIn(v[name]), hiddenURL) {
				delete(v, name)
			}
		}
	}
	return value, hidden
}
