package call

import (
	"fmt"
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

func callOf(target, contentType, body string) *Call {
	request := &envelope.SignedRequest{Target: target, Header: map[string]string{"content-type": contentType}}
	return &Call{Admitted: &Admitted{SignedRequest: request, Body: []byte(body)}}
}

func TestPlacesFindAllThatAnUpstreamMight(t *testing.T) {
	places := Places{testkit.Must(ParsePlace("?account")), testkit.Must(ParsePlace("legs.account"))}
	for _, c := range []struct{ query, body, want string }{
		{"", "", "[]"},
		{"account=b&Account=a&account[]=c&%61ccount=d&accounts=e", "", "[a b c d]"},
		{"account=a", ` {"legs":[{"account":"\u0062"},null,{"account":["a","c"]},{}]}`, "[a b c]"},
		{"account=a;account=b", "", "malformed"},
		{"account=", "", "1 to "},
		{"", `{"legs":{"account":7}}`, "[7]"},
		{"", `{"legs":{"account":6222020000000001}}`, "must be a string"},
		{"", `{"legs":{"account":7.0}}`, "must be a string"},
		{"", `{"legs":[[{"account":"a"}]]}`, "may not hold a list"},
		{"", `{"legs":{"account":"a","Account":"b"}}`, "400"},
		{"", `{"legs":{"account":"a"},"legs":null}`, "400"},
		{"", `{"legs":"{\"account\":\"a\"}"}`, "400"},
		{"", `legs.account=a`, "400"},
	} {
		bound := callOf("/?"+c.query, "application/json", c.body)
		fault := bound.Bind(Bindings{Accounts: places, Shared: true})
		got := fmt.Sprint(bound.Operation.Accounts)
		if fault != nil {
			got = fmt.Sprint(fault.Status, fault.Message)
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%s %s: got %s, want %s", c.query, c.body, got, c.want)
		}
	}
}

func TestFormCannotStandInForTheQuery(t *testing.T) {
	for contentType, refused := range map[string]bool{
		"application/x-www-form-urlencoded": true, "Multipart/Form-Data; boundary=b": true, "application/x-www-form-urlencoded, text/plain": true, "text/csv": false,
	} {
		fault := callOf("/?account=a", contentType, "account=b").Bind(Bindings{Accounts: Places{{"?account"}}})
		if (fault != nil) != refused {
			t.Errorf("%s: got %v", contentType, fault)
		}
	}
}
