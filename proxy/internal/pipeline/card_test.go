package pipeline_test

import (
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
)

const (
	rootCard     = "GET /.well-known/agent-card.json"
	routeCard    = "GET /a2a/.well-known/agent-card.json"
	extendedCard = "GET /a2a/extendedAgentCard"
)

func TestCardShowsOnlyWhatIsServed(t *testing.T) {
	const card = `{"name":"n","url":"http://old.bank.example","signatures":[{}],"capabilities":{"streaming":true,"pushNotifications":true},
		"documentationUrl":"http://127.0.0.1:1/docs","supportedInterfaces":[
		{"url":"https://old.bank.example/rpc","protocolBinding":"JSONRPC","protocolVersion":"1.0"},
		{"url":"https://old.bank.example/a2a","protocolBinding":"HTTP+JSON","protocolVersion":"1.0","tenant":"theirs"}]}`
	served := func(a agent, tenant string) string {
		return `200 {"capabilities":{"pushNotifications":false,"streaming":true},"name":"n","supportedInterfaces":[` +
			`{"protocolBinding":"HTTP+JSON","protocolVersion":"1.0",` + tenant + `"url":"http://` + a.Address + `/a2a"}]}`
	}
	t.Run("without tenants", func(t *testing.T) {
		a := startAgent(t, testbed.Options{})
		for request, version := range map[string]string{rootCard: "", routeCard: "", extendedCard: "1.0"} {
			if got := a.answered(request, "", 200, card, "A2A-Version", version); got != served(a, "") {
				t.Errorf("%s: got %s", request, got)
			}
		}
		for _, unusable := range []string{"<html>", strings.NewReplacer("HTTP+JSON", "GRPC", "JSONRPC", "GRPC", `"url":"http:`, `"iconUrl":"http:`).Replace(card),
			strings.NewReplacer("1.0", "0.2", `"name"`, `"protocolVersion":"0.2.5","name"`).Replace(card)} {
			if got := a.answered(rootCard, "", 200, unusable); !strings.Contains(got, "BAD_AGENT_CARD") {
				t.Errorf("got %s", got)
			}
		}
	})
	t.Run("with the caller's", func(t *testing.T) {
		a := startTenanted(t)
		for _, request := range []string{rootCard, "GET /a2a/acme/extendedAgentCard"} {
			if got := a.answered(request, "", 200, card); got != served(a, `"tenant":"acme",`) {
				t.Errorf("%s: got %s", request, got)
			}
		}
	})
}
