package parsers

import (
	"encoding/json"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
)

// valuesAt follows a path as encoding/json would, through names in any case, and through lists.
func valuesAt(value any, path ...string) (values []string) {
	switch value := value.(type) {
	case nil:
	case []any:
		for _, item := range value {
			values = append(values, valuesAt(item, path...)...)
		}
	case object:
		for name, member := range value {
			if len(path) > 0 && strings.EqualFold(name, path[0]) {
				values = append(values, valuesAt(member, path[1:]...)...)
			}
		}
	default:
		values = []string{fmt.Sprint(value)}
	}
	return slices.Compact(slices.Sorted(slices.Values(values)))
}

func FuzzBindings(f *testing.F) {
	f.Add([]byte(`{"to":[{"k":"\u0036222"},{"k":[17,null,"a"]}],"sum":1200.505}`))
	f.Add([]byte(`{"to":{"k":"a","\u212a":"b"},"sum":"9999999999999999.99"}`))
	f.Add([]byte(`{"sum":[1e3, "0.5"]}`))
	bindings := call.Bindings{Accounts: call.Places{{"to", "k"}}, Amounts: call.Places{{"sum"}}, Shared: true}
	f.Fuzz(func(t *testing.T, body []byte) {
		c := call.Call{Admitted: &call.Admitted{SignedRequest: new(envelope.SignedRequest), Body: body}}
		if c.Bind(bindings) != nil {
			return
		}
		got, want := c.Operation, decode(body)
		if len(body) > 0 && !json.Valid(body) || !slices.Equal(got.Accounts, valuesAt(want, "to", "k")) || !slices.Equal(got.Amounts, valuesAt(want, "sum")) {
			t.Fatalf("the policy is asked about accounts %q and amounts %q", got.Accounts, got.Amounts)
		}
		for _, amount := range got.Amounts {
			exact, _ := new(big.Rat).SetString(amount)
			hundredths, _ := call.Hundredths(amount)
			if big.NewRat(hundredths, 100).Cmp(exact) < 0 || big.NewRat(hundredths-1, 100).Cmp(exact) >= 0 {
				t.Fatalf("%s is rounded up to %d hundredths", amount, hundredths)
			}
		}
	})
}
