package a2a

import (
	"strings"
	"testing"
)

func TestTheSuffixComesOffMessageIDsAlone(t *testing.T) {
	const kept = `"id":"1-P","text":"\"messageId\":\"1-P","metadata":{"othermessageId":"1-P","messageId":"1-Px"},"ids":["messageId","1-P"]`
	for given, want := range map[string]string{
		`{"messageId":"1-P",` + kept + `,"history":[{"message_id"` + "\n:\t" + `"\"2-P-P"}]}`: `{"messageId":"1",` + kept + `,"history":[{"message_id"` + "\n:\t" + `"\"2-P"}]}`,
		`-P"`: `-P"`,
	} {
		data := []byte(given)
		if got := string(WithoutSuffix(data, []byte("-P"))); got != want || string(data) != given {
			t.Errorf("got %s", got)
		}
	}
	const body = ` {"metadata":{"messageId":"1"},"message":{"message\u0049d" : "\u00311"}} `
	if got := string(WithSuffix([]byte(body), MessageID, "-P")); got != strings.Replace(body, `"\u00311`, `"\u00311-P`, 1) {
		t.Errorf("got %s", got)
	}
}
