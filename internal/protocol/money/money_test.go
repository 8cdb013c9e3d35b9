package money

import (
	"fmt"
	"math/big"
	"math/rand/v2"
	"testing"
)

func TestSumsAreExact(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var sum Decimal
	want := new(big.Rat)
	for range 2000 {
		text := fmt.Sprint(random.Int64N(1e16) >> random.IntN(60))
		if places := random.IntN(19); places > 0 {
			text += "." + fmt.Sprintf("%018d", random.Int64N(1e18))[:places]
		}
		amount, ok := Parse(text)
		exact, _ := new(big.Rat).SetString(text)
		next := sum.Plus(amount)
		got, _ := new(big.Rat).SetString(next.String())
		if want.Add(want, exact); !ok || got.Cmp(want) != 0 || next.Minus(amount).String() != sum.String() {
			t.Fatalf("%v + %s gives %v", sum, text, next)
		}
		sum = next
	}
}

func TestText(t *testing.T) {
	for text, want := range map[string]string{"0": "0", "0.00": "0", "100": "100", "100.10": "100.1", "0.000000000000000001": "0.000000000000000001"} {
		if d, ok := Parse(text); !ok || d.String() != want {
			t.Errorf("%s: got %v", text, d)
		}
	}
	for _, text := range []string{"", "-1", "1e3", "1.", ".5", "1,000", "1.0000000000000000001", "１"} {
		if _, ok := Parse(text); ok {
			t.Errorf("%q is taken", text)
		}
	}
}
