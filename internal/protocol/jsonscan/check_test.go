package jsonscan_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
)

func nested(depth int) string {
	return strings.Repeat(`{"a":[`, depth/2) + strings.Repeat("]}", depth/2)
}

func TestCheckNamesTheCauseAndQuotesNothing(t *testing.T) {
	var wide strings.Builder
	for i := range 100_000 {
		fmt.Fprintf(&wide, `"k%d":0,`, i)
	}
	for text, cause := range map[string]string{
		` {"a":{"a":1},"b":[{"a":1},{"a":1}]} `: "",
		`{"\ud83d\ude00":1e999,"A":1,"a":2}`:    "",
		nested(jsonscan.MaxDepth):               "",
		"{" + wide.String() + `"k":0}`:          "",
		"{" + wide.String() + `"k7":0}`:         "repeated",
		`[{"x":{"secret":1,"s\u0065cret":1}}]`:  "repeated at byte 18",
		`{"😀":1,"\ud83d\ude00":2}`:              "repeated",
		`{"secret":"\ud83d"}`:                   "surrogate",
		`{"\ude00secret":1}`:                    "surrogate",
		nested(jsonscan.MaxDepth + 2):           "deeper than 512",
		strings.Repeat("[", 1<<20):              "deeper than 512",
		`{}{}`:                                  "more follows at byte 2",
		`{} secret`:                             "more follows",
		"\ufeff{}":                              "not one JSON value",
		"{\"a\":\"\xff\"}":                      "not one JSON value",
		`{"secret":`:                            "not one JSON value",
		``:                                      "not one JSON value",
	} {
		err := jsonscan.Check([]byte(text))
		if said := fmt.Sprint(err); (err == nil) != (cause == "") || !strings.Contains(said, cause) || strings.Contains(said, "secret") {
			t.Errorf("%.60s: got %v, want %q", text, err, cause)
		}
	}
}

func TestCheckAgreesWithEncodingJSONOnSyntax(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	for i := range 3000 {
		text, _ := json.Marshal(randomObject(random, 3))
		if at := random.IntN(len(text)); i%3 > 0 && text[at] < 0x80 {
			text[at] = `{}[]",:\ 0`[random.IntN(10)]
		}
		if err := jsonscan.Check(text); err == nil && !json.Valid(text) || errors.Is(err, jsonscan.ErrSyntax) && json.Valid(text) {
			t.Fatalf("%s: %v", text, err)
		}
	}
}

func TestScalarsSkipNamesAndLists(t *testing.T) {
	var got []string
	for value := range jsonscan.Scalars([]byte(`{"a":"b","c":[1,{"d":2}],"e":{"f":{},"g":3},"h":true}`)) {
		got = append(got, string(value))
	}
	if want := []string{`"b"`, "3", "true"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
