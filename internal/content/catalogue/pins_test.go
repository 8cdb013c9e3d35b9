package catalogue

import (
	"slices"
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

// The file was written before sets were compared in any order, and is never made again.
const earlierPins = "testdata/pins-1-sets.json"

func TestToolWithItsSetsInAnotherOrderIsTheSameAndKeepsItsDigest(t *testing.T) {
	const (
		digest    = "a5fa9a92b694efffde99d4d5e7e78e15ff2cd6d94d8c3d9bf8fca3c3528950bb"
		reordered = `{"name":"statement","description":"对账单","outputSchema":{"required":["next","rows"]},` +
			`"inputSchema":{"type":"object","required":["from","to","account"],"dependentRequired":{"page":["order","size"]},` +
			`"properties":{"account":{"type":["null","string"]},"currency":{"enum":["CNY","EUR","USD"]}}}}`
	)
	pin := testkit.Must(ReadPins(earlierPins))[Tools]["statement"]
	f := compare(Tools, new(Entry), pin, [][]byte{[]byte(reordered), pin.Definition()})
	if !pin.Matches([]byte(reordered)) || f.State != Same || f.Pinned != digest || f.Offered != digest {
		t.Fatalf("got %+v", f)
	}
	if f.Pin.SM3 != digest || string(f.Pin.Definition()) != string(pin.Definition()) || f.Pin.PinnedAt.Equal(pin.PinnedAt) {
		t.Errorf("pinning it again gives %+v", f.Pin)
	}

	for member, edit := range map[string][2]string{
		"inputSchema":  {`"from","to",`, `"from",`},
		"outputSchema": {`"rows"]`, `"rows","total"]`},
		"description":  {"对账单", "转账"},
		"_meta":        {`"name"`, `"_meta":{},"name"`},
	} {
		changed := []byte(strings.Replace(reordered, edit[0], edit[1], 1))
		if f := compare(Tools, new(Entry), pin, [][]byte{changed}); pin.Matches(changed) || f.State != Changed || !slices.Equal(f.Members, []string{member}) {
			t.Errorf("%s: got %+v", member, f)
		}
	}
}

func TestOrderCountsOutsideTheSchemas(t *testing.T) {
	pin := testkit.Must(NewPin(Tools, []byte(`{"name":"a","inputSchema":{},"_meta":{"required":["x","y"]}}`)))
	if pin.Matches([]byte(`{"name":"a","inputSchema":{},"_meta":{"required":["y","x"]}}`)) {
		t.Error("data in another order was taken for the same")
	}
}

func TestEarlierPinsStayUsable(t *testing.T) {
	pins := testkit.Must(ReadPins(earlierPins))[Tools]
	for _, name := range []string{"statement", "payee"} {
		if err := pins[name].CheckResult(t.Context(), nil); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}
