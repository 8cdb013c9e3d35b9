package a2a_test

import (
	"math/rand/v2"
	"strings"
	"testing"
	"unicode"

	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

func TestAllowedURLs(t *testing.T) {
	const host = "https://files.example"
	rules := a2a.Rules{PartURLs: a2a.AllowedURLs{testkit.Must(a2a.ParseAllowedURL("HTTPS://Files.example/loans/")), testkit.Must(a2a.ParseAllowedURL("s3://bucket"))}}
	for want, urls := range map[bool][]string{
		true: {host + "/loans", host + ":443/loans/a.pdf?sig=a%2Fb#p", "https://FILES.example/loans/合同%201.pdf", "s3://bucket/a"},
		false: {
			"", "/loans/a", "data:text/plain,a", "http://files.example/loans/a", host + ":8443/loans/a", host + "/loans2", host + "/LOANS/a", host + "?/loans/",
			host + ".other.example/loans/a", host + "@other.example/loans/a", "https://other.example@files.example/loans/a", host + `\@other.example/loans/`,
			host + "/loans/../a", host + "/loans/%2e%2E/a", host + "/loans/..;/a", host + "/loans/..%2fa", host + "/loans/%252e%252e/a", host + `/loans/..\a`,
			host + "/loans/.\t./a", host + "/loans/..%00/a", host + "/loans/合/..%2fa", " " + host + "/loans/a", "https://fıles.example/loans/a", "s3://bucket2/a",
		},
	} {
		for _, url := range urls {
			if got := rules.Check(call.Operation{URLs: []string{host + "/loans/first", url}}, "") == nil; got != want {
				t.Errorf("%q: allowed is %v", url, got)
			}
		}
	}
	for _, entry := range []string{"files.example", "https://*.example/", host + "/*", host + "/?a", "https://u@files.example"} {
		if _, err := a2a.ParseAllowedURL(entry); err == nil {
			t.Errorf("%q may be listed", entry)
		}
	}
}

func TestEveryRespellingOfEveryMemberIsRefused(t *testing.T) {
	const body = `{"tenant":"","metadata":{},"configuration":{"acceptedOutputModes":[],"historyLength":1,"returnImmediately":true,"taskPushNotificationConfig":null},
		"message":{"messageId":"","contextId":"","taskId":"","role":"","referenceTaskIds":[],"extensions":[],"metadata":{},
		"parts":[{"text":""},{"raw":""},{"url":""},{"data":{},"mediaType":"","filename":"","metadata":{}}]}}`
	decode := func(body string) *call.Fault {
		_, fault := a2a.Protocol{}.Decode(call.Request{Method: "POST", Path: "/message:send", Header: map[string]string{"a2a-version": "1.0"}, Body: []byte(body)})
		return fault
	}
	if fault := decode(body); fault != nil {
		t.Fatal(fault)
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		at := random.IntN(len(body))
		letter := rune(body[at])
		if !unicode.IsLetter(letter) || strings.Count(body[:at], `"`)%2 == 0 {
			continue
		}
		respelt := body[:at] + []string{string(unicode.SimpleFold(letter)), "_" + string(unicode.ToLower(letter)), "-" + string(letter)}[random.IntN(3)] + body[at+1:]
		if decode(respelt) == nil {
			t.Fatalf("took %s", respelt)
		}
	}
}
