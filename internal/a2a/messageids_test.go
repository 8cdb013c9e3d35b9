package a2a

import (
	"strings"
	"testing"
)

func TestThePrefixComesOffMessageIDsAlone(t *testing.T) {
	const kept = `"id":"P-1","text":"\"messageId\":\"P-1","metadata":{"othermessageId":"P-1","messageId":"xP-1"},"ids":["messageId","P-1"]`
	for given, want := range map[string]string{
		`{"messageId":"P-1",` + kept + `,"history":[{"message_id"` + "\n:\t" + `"P-P-2"}]}`: `{"messageId":"1",` + kept + `,"history":[{"message_id"` + "\n:\t" + `"P-2"}]}`,
		`P-`: `P-`,
	} {
		data := []byte(given)
		if got := string(WithoutMessagePrefix(data, []byte("P-"))); got != want || string(data) != given {
			t.Errorf("got %s", got)
		}
	}
	const body = ` {"metadata":{"messageId":"1"},"message":{"message\u0049d" : "\u00311"}} `
	if got := string(WithMessagePrefix([]byte(body), "P-")); got != strings.Replace(body, `"\u00311`, `"P-\u00311`, 1) {
		t.Errorf("got %s", got)
	}
}
