package a2a_test

import (
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

func TestNarrowedCardNamesNothingInside(t *testing.T) {
	const (
		offered = `"supportedInterfaces":[{"url":"https://rest.bank.example","protocolBinding":"HTTP+JSON","protocolVersion":"1.0.1"},{"url":"grpc.bank.example:443"}]`
		served  = `"supportedInterfaces":[{"protocolBinding":"HTTP+JSON","protocolVersion":"1.0","url":"https://gateway/a2a"}]`
		secured = `"securityRequirements":[{}],"securitySchemes":{"s":{"tokenUrl":"https://login.bank.example"}},"skills":[{"id":"a","securityRequirements":[{}]}],`
		outside = `"big":12345678901234567890,"iconUrl":"https://www.bank.example/i?a&b","provider":{"url":"https://www.bank.example"},`
	)
	for members, want := range map[string]string{
		outside + secured: outside + secured,
		strings.Replace(secured, "login.bank.example", "login.corp", 1):                              `"skills":[{"id":"a"}],`,
		`"iconUrl":"https://UP.bank.example./i","documentation_url":"http://u@[fd00::1]:80/",`:       ``,
		`"provider":{"organization":"o","url":"https://grpc.bank.example"},`:                         ``,
		`"description":"见http://10.0.0.1:80/a?b说明 (http://wiki/x) and https://www.bank.example",`:    `"description":"见[removed]说明 ([removed]) and https://www.bank.example",`,
		`"skills":[{"examples":["https:\/\/rest.bank.example\/x"]}],"supported_interfaces":[{}],`:    `"skills":[{"examples":["[removed]"]}],`,
		`"capabilities":{"push_notifications":true,"extensions":[{"uri":"http://wiki/extension"}]},`: `"capabilities":{"extensions":[{"uri":"http://wiki/extension"}],"pushNotifications":false},`,
	} {
		card := testkit.Must(a2a.ReadCard([]byte("{" + members + offered + "}")))
		if err := card.Narrow("https://gateway/a2a", "", "up.bank.example"); err != nil || string(card.JSON()) != "{"+want+served+"}" {
			t.Errorf("%s: got %s, %v", members, card.JSON(), err)
		}
	}
}
