package demo

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/dev/samplebank"
	"github.com/qifeng-gateway/qifeng/proxy/behind"
)

const whoAmI = "/http/whoami"

// Guard returns the middleware for a server at an address behind the gateway.
func Guard(address, contextKeyFile string) (func(http.Handler) http.Handler, error) {
	key, err := behind.ReadKey(contextKeyFile)
	if err != nil {
		return nil, err
	}
	return behind.Require(behind.Options{Keys: []behind.Key{key}, Audience: address})
}

// Bank is the sample bank as it is served at an address: open only to calls that the gateway vouches for.
func Bank(address, contextKeyFile string) (http.Handler, error) {
	guard, err := Guard(address, contextKeyFile)
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.Handle("/", samplebank.Handler("http://"+address))
	mux.HandleFunc("GET "+whoAmI, func(w http.ResponseWriter, r *http.Request) {
		caller := behind.From(r.Context())
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(map[string]string{"app": caller.App, "subject": caller.Subject, "proof": caller.Proof})
	})
	return guard(mux), nil
}

func (s *Stage) bypassedGateway(ctx context.Context) error {
	caller, err := s.get(ctx, new(wiretap), whoAmI)
	if err != nil {
		return err
	} else if !strings.Contains(string(caller), s.Partner.AppID) {
		return fmt.Errorf("the bank took the caller for %s", caller)
	}
	say("through the gateway, the bank knows its caller: %s", caller)

	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.Bank+"/http/rates", nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultTransport.RoundTrip(request)
	if err != nil {
		return err
	}
	reason, err := readAll(response)
	if err != nil || response.StatusCode != http.StatusForbidden {
		return errors.Join(fmt.Errorf("the direct call got %s", response.Status), err)
	}
	say("the direct call, refused: %s, %s", response.Status, reason)
	return nil
}
