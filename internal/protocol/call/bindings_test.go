package call

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
)

func TestBoundPlaceMayNotBeLeftOut(t *testing.T) {
	place := Places{{"legs", "account"}}
	for _, body := range []string{
		"", " null", "{}", "[]", `{"legs":null}`, `{"legs":[]}`, `{"legs":{}}`, `{"legs":{"account":null}}`, `{"legs":{"account":[ ]}}`,
		`{"legs":{"account":[null]}}`, `{"legs":{"account":["a",null]}}`, `{"legs":[{"account":"a"},{}]}`, `{"legs":[null,{"account":"a"}]}`,
	} {
		for kind, b := range map[string]Bindings{"account": {Accounts: place}, "customer": {Customers: place}, "amount": {Amounts: place}} {
			body := strings.ReplaceAll(body, `"a"`, "1")
			if fault := callOf("/", "", body).Bind(b); fault == nil || fault.Code != CodeUnnamed || !strings.Contains(fault.Message, "legs.account") {
				t.Errorf("a required %s in %s: got %v", kind, body, fault)
			}
		}
		c := callOf("/", "", body)
		if fault := c.Bind(Bindings{Accounts: place, Optional: place}); fault != nil || c.Operation.Omits.Account == nil {
			t.Errorf("an optional account in %s: got %v, %v", body, fault, c.Operation.Omits)
		}
	}
	for query, named := range map[string]bool{"": false, "other=a": false, "Account=a": false, "account=a": true, "%61ccount=a": true} {
		if fault := callOf("/?"+query, "", "").Bind(Bindings{Accounts: Places{{"?account"}}}); (fault == nil) != named {
			t.Errorf("?%s: got %v", query, fault)
		}
	}
}

func TestQueryPlaceMayHaveBrackets(t *testing.T) {
	c := callOf("/?account[]=a&account=b", "", "")
	if fault := c.Bind(Bindings{Accounts: Places{{"?account[]"}}}); fault != nil || fmt.Sprint(c.Operation.Accounts) != "[a b]" {
		t.Errorf("got %v, %v", c.Operation.Accounts, fault)
	}
}

func TestAmountsAddUpInOneCurrency(t *testing.T) {
	named := Bindings{Amounts: Places{{"legs", "sum"}}, Currencies: Places{{"legs", "in"}}}
	usual := named
	usual.Currency = "CNY"
	parts := Bindings{Amounts: Places{{"parts", "data", "sum"}}, Currencies: Places{{"parts", "data", "in"}}, Currency: "CNY", Shared: true}
	for _, c := range []struct {
		b          Bindings
		body, want string
	}{
		{named, `{"legs":[{"sum":9999,"in":"usd"},{"sum":9999,"in":"USD"},{"sum":"0.1","in":"USD"},{"sum":0.2,"in":"USD"}]}`, "19998.3 USD"},
		{named, `{"legs":[{"sum":1,"in":"USD"},{"sum":1,"in":"JPY"}]}`, "one currency"},
		{named, `{"legs":[{"sum":1,"in":"USD"},{"sum":1}]}`, "legs.in may not be left out"},
		{named, `{"legs":{"sum":1,"in":156}}`, "three letters"},
		{named, `{"legs":{"sum":1,"in":"uſd"}}`, "three letters"},
		{named, `{"legs":{"sum":"-1","in":"USD"}}`, "plain decimal"},
		{usual, `{"legs":{"sum":1}}`, "1 CNY"},
		{usual, `{"legs":{"sum":1,"in":"USD"}}`, "1 USD"},
		{usual, `{"legs":[{"sum":1,"in":"JPY"},{"sum":1}]}`, "where none is named they are in CNY"},
		{parts, `{"parts":[{"text":"pay"},{"data":{"sum":2,"in":"USD"}}]}`, "2 USD"},
		{parts, `{"parts":[{"data":{"sum":2}},{"data":{"sum":2,"in":"JPY"}}]}`, "one currency"},
	} {
		bound := callOf("/", "", c.body)
		fault := bound.Bind(c.b)
		if fault == nil {
			fault = bound.Bind(c.b) // as by a route, and then by its tool
		}
		sum, _ := bound.Operation.Sums()
		if got := fmt.Sprint(sum, " ", bound.Operation.Currency); fault == nil && got != c.want || fault != nil && !strings.Contains(fault.Message, c.want) {
			t.Errorf("%s: got %s, %v; want %s", c.body, got, fault, c.want)
		}
	}
}

func TestLargestBodyIsBoundInLittleMemory(t *testing.T) {
	var different strings.Builder
	for i := 0; different.Len() < 4<<20; i++ {
		fmt.Fprint(&different, i, ",")
	}
	same, place := strings.Repeat("1,", 2<<20), Places{{"v"}}
	for name, c := range map[string]struct {
		b    Bindings
		list string
	}{
		"accounts": {Bindings{Accounts: place}, different.String()}, "customers": {Bindings{Customers: place}, different.String()},
		"amounts": {Bindings{Amounts: place}, different.String()}, "equal amounts": {Bindings{Amounts: place}, same},
	} {
		bound := callOf("/", "", `{"v":[`+c.list+`1]}`)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		fault := bound.Bind(c.b)
		runtime.ReadMemStats(&after)
		if used := after.TotalAlloc - before.TotalAlloc; fault == nil || !strings.Contains(fault.Message, "at most 5000") || used > 16<<20 {
			t.Errorf("%s: got %v after %d bytes", name, fault, used)
		}
	}
}
