package call

import (
	"net/url"
	"testing"

	"github.com/qifeng-gateway/qifeng/envelope"
)

func routeTo(path, upstream string, impact Impact) *Route {
	parsed, _ := url.Parse(upstream)
	return &Route{Path: path, Upstream: parsed, Class: Class{Impact: impact}}
}

func callOn(route *Route, target string) *Call {
	signed := &envelope.SignedRequest{Target: target}
	return &Call{Admitted: &Admitted{SignedRequest: signed}, Route: route}
}

func TestBarKnowsAServerHoweverItsPortIsWritten(t *testing.T) {
	barred := Routes{routeTo("/pay/", "https://core.bank.example/pay/", Binding)}
	for upstream, want := range map[string]bool{
		"https://CORE.bank.example/": true, "https://core.bank.example:443/": true, "https://core.bank.example:8443/": false,
	} {
		if got := barred.Bar(callOn(routeTo("/all/", upstream, Read), "/all/pay/x")); got != want {
			t.Errorf("%s: got %t", upstream, got)
		}
	}
}

func TestBarCoversTheRootCardOfAnL3Route(t *testing.T) {
	route := routeTo("/a2a/", "https://core.bank.example/a2a/", Binding)
	if route.RootCard = true; !(Routes{route}).Bar(callOn(route, CardPath)) {
		t.Error("it passed")
	}
}
