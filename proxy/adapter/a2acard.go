package adapter

import (
	"fmt"
	"io"
	"net/http"

	"github.com/emmansun/gmsm/sm3"
	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
)

// offerCard makes a card name the adapter, and keeps the tenant that the gateway gave.
func (x *exchange) offerCard(got *answer) error {
	if !a2a.AsksForCard(x.operation) || got.head.Status/100 != 2 {
		return nil
	}
	card, err := a2a.ReadCard(got.body)
	if err == nil {
		err = a2a.CheckServed(card.Interfaces())
	}
	if err != nil {
		return ownFault(http.StatusBadGateway, "bad_agent_card", "%v", err)
	}
	card.OfferAll(x.ownAddress())
	got.body = card.JSON()
	if got.head.Headers == nil {
		got.head.Headers = map[string]string{}
	}
	headers := got.head.Headers
	headers["etag"], headers["vary"] = entityTag(got.body), "A2A-Version"
	if headers["cache-control"] == "no-store" { // A2A has clients go by max-age, and choose a lifetime of their own without one
		headers["cache-control"] += ", max-age=0"
	}
	return nil
}

// ownAddress is where the agent reaches this route.
func (x *exchange) ownAddress() string {
	return x.request.URL.Scheme + "://" + x.request.URL.Host + x.route.Path
}

func entityTag(body []byte) string { return fmt.Sprintf(`"%x"`, sm3.Sum(body)) }

// serveCardOfBothVersions answers a client that does not say 1.0. Clients of either version ask for the card without one.
func (x *exchange) serveCardOfBothVersions(r call.Request) (*http.Response, error) {
	x.translateFrom(&origin{version: a2a.OlderVersion})
	request := x.restated(r.Method, r.Target, r.Body)
	request.Header.Set(a2a.VersionHeader, a2a.Version)
	current, err := x.RoundTrip(request)
	if err != nil || current.StatusCode != http.StatusOK {
		return current, err
	}
	body, _ := io.ReadAll(current.Body) // it is in memory
	body = withOlderForm(body)
	response := x.whole(http.StatusOK, nil, body)
	response.Header = current.Header
	response.Header.Set("Etag", entityTag(body))
	return response, nil
}

// withOlderForm takes a card that offerCard has written.
func withOlderForm(body []byte) []byte {
	card, _ := a2a.ReadCard(body)
	card.AddOlderForm()
	return card.JSON()
}
