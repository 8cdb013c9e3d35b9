package call

import (
	"fmt"
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/admission"
	"github.com/qifeng-gateway/qifeng/internal/testkit"
)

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
		values, fault := places.find(&admission.Admitted{SignedRequest: &envelope.SignedRequest{
			Target: "/?" + c.query, Header: map[string]string{"content-type": "application/json"},
		}, Body: []byte(c.body)}, nil, idNumber)
		got := fmt.Sprint(values)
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
		_, fault := Places{{"?account"}}.find(&admission.Admitted{SignedRequest: &envelope.SignedRequest{
			Target: "/?account=a", Header: map[string]string{"content-type": contentType},
		}, Body: []byte("account=b")}, nil, idNumber)
		if (fault != nil) != refused {
			t.Errorf("%s: got %v", contentType, fault)
		}
	}
}
