package guard_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/content/guard"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/transport/relay"
)

const unchanged = "unchanged"

func expectWhole(t *testing.T, p *guard.Policy, dialect *guard.Dialect, cases map[string]string) {
	t.Helper()
	for given, want := range cases {
		if want == unchanged {
			want = given
		}
		if got := whole(p, dialect, spell(given)); got != spell(want) {
			t.Errorf("given %.200s\ngot   %.200s\nwant  %.200s", spell(given), got, spell(want))
		}
	}
}

func TestDetectors(t *testing.T) {
	expectWhole(t, masking, guard.Plain, map[string]string{
		"卡号CARD。":                    "卡号MASKED。",
		"6222 0212 3456 7894 12/28":  "622* **** **** 7894 12/28",
		"3782-822463-10005":          "378*-******-*0005",
		"１３８　１２３４　５６７８":              "１３８　****　５６７８",
		"tel+8613812345678x12":       "tel+861******5678x12",
		"0086 138 1234 5678":         "008* *** **** 5678",
		"13812345678 13912345678":    "138****5678 139****5678",
		"11010519491231002X":         "110***********002X",
		"110105 19491231 002x":       "110*** ******** 002x",
		"440524188001010014":         "440***********0014",
		`\u53f713812345678`:          `\u53f7138****5678`,
		`C:\1381234\\u0035678\`:      `C:\138****\\u0035678\`,
		"[13812345678] called":       "[138****5678] called",
		"6222021234567895":           unchanged, // Luhn
		"110105194912310021":         unchanged, // MOD 11-2
		"12812345678 138123456789":   unchanged,
		"1798267537009 20261226064":  unchanged,
		"CARD0000":                   unchanged,
		"62 22 02 12 34 56 78 94":    unchanged,
		"138123456.78, 13,812,345,6": unchanged,
	})
	only := policy(guard.Rule{Detectors: []guard.Detector{guard.Mobile}, Action: guard.Mask})
	expectWhole(t, only, guard.Plain, map[string]string{"CARD 13812345678": "CARD 138****5678"})
}

func TestNumbersInJSON(t *testing.T) {
	expectWhole(t, masking, guard.Plain, map[string]string{
		`{ "n" : CARD , "big":12345678901234567890123 }`: `{ "n" : "MASKED" , "big":12345678901234567890123 }`,
		`[CARD.0,-CARD]`:                        `["MASKED.0","-MASKED"]`,
		`CARD`:                                  `MASKED`, // alone, it may as well be text
		`{"share":0.CARD}`:                      unchanged,
		`{"CARD":true}`:                         `{"MASKED":true}`,
		`{"t":"{\"n\":CARD,\"share\":0.CARD}"}`: `{"t":"{\"n\":\"MASKED\",\"share\":0.CARD}"}`,
		`{"t":"[No.CARD]"}`:                     `{"t":"[No.MASKED]"}`,
		`{"t":"[1.2.CARD]"}`:                    `{"t":"[1.2.MASKED]"}`,
		`{"share":-0.CARDe-3}`:                  unchanged,
		`{"t":"\ud83d\ude00\ud83d\u0031381234567\uff18"}`:      `{"t":"\ud83d\ude00\ud83d\u003138****567\uff18"}`,
		`[{"text":"62220212"},{"data":1},{"text":"34567894"}]`: `[{"text":"622*****"},{"data":1},{"text":"****7894"}]`,
		`{"cut":CARD,"short":"CARD`:                            `{"cut":MASKED,"short":"MASKED`,
	})
	expectWhole(t, policy(detecting(guard.Remove)), guard.Plain, map[string]string{
		`{"n":CARD,"t":"a 6222 0212 3456 7894 b"}`: `{"n":null,"t":"a  b"}`,
	})
}

func TestAPayloadBeyondALimitIsRefusedWhateverTheBinaryRule(t *testing.T) {
	layered := func(layers int) string {
		text := `{"a":1}`
		for range layers {
			text = `{"a":` + strconv.Quote(text) + `}`
		}
		return text
	}
	expectWhole(t, &guard.Policy{Rules: masking.Rules, Binary: guard.Pass}, guard.Plain, map[string]string{
		layered(4): unchanged, layered(5): "refused",
		strings.Repeat("[", 256) + strings.Repeat("]", 256): unchanged,
		strings.Repeat("[", 257) + strings.Repeat("]", 257): "refused",
		strings.Repeat("6222 0212 3456 7894;", 1<<20/3+1):   "refused",
	})
}

func TestPaths(t *testing.T) {
	expectWhole(t, policy(at("owner.income", guard.Mask), at("pin", guard.Remove), at("notes.*", guard.Encrypt)), guard.Plain, map[string]string{
		`{"a":[{"owner":[{"income":{"x":1}}]}],"income":2}`:    `{"a":[{"owner":[{"income":"****"}]}],"income":2}`,
		`{"owner":{"\u0069ncome":1,"income":2,"income":null}}`: `{"owner":{"\u0069ncome":"****","income":"****","income":null}}`,
		`{"notes":{"a":1,"b":[2]}}`:                            `{"notes":{"a":"****","b":"****"}}`,
		`{"pin":1}`:                                            `{}`,
		`{"pin":1, "pin":{"pin":2}, "a":3 ,"pin":4,"pin":5 }`:  `{  "a":3 }`,
		`{"owner":"{\"income\":1,\"pin\":2}"}`:                 `{"owner":"{\"income\":\"****\"}"}`,
		`{"t":"see:\n{\"pin\":2,\"a\":NaN} or {\"pin\":3}"}`:   `{"t":"see:\n{\"a\":NaN} or {}"}`,
		`{"t":"{\"a\":1,\"pin\":\"12"}`:                        `{"t":"{\"a\":1"}`,
		"\ufeff{\"pin\":1}\n{\"pin\":2}\n":                     "\ufeff{}\n{}\n",
		`{"a":1,,"pin":2}`:                                     "refused",
		`no such pin: {"`:                                      unchanged,
	})
	for _, text := range []string{"", "a..b", "$.a", "a[0]", "**.a", "*", "a. b", "result.structuredContent.a"} {
		if _, err := guard.ParsePath(text); err == nil {
			t.Errorf("%q was taken for a path", text)
		}
	}
}

func TestAPathIsNotLostBehindABreakInJSONWithinAText(t *testing.T) {
	expectWhole(t, policy(at("owner.income", guard.Mask), at("notes.*", guard.Mask)), guard.Plain, map[string]string{
		`{"t":"{\"owner\":{\"name\":\"a\", // yearly\n\"income\":7}}"}`: "refused",
		`{"t":"{\"owner\":{\"name\":'a',\"income\":7}}"}`:               "refused",
		`{"t":"{\"notes\":{\"a\":1 \"b\":2}}"}`:                         "refused",
		`start with {" as in {"owner":{"income":7}}`:                    "refused",
		`{"t":"{\"owner\":{\"income\":7, ...}}"}`:                       `{"t":"{\"owner\":{\"income\":\"****\", ...}}"}`,
		`{"t":"{\"a\":'b'} is no income"}`:                              unchanged,
		`{"t":"[see below] {\"owner\":{\"income\":7}} [1]"}`:            `{"t":"[see below] {\"owner\":{\"income\":\"****\"}} [1]"}`,
	})
}

func TestTheStrongestActionWins(t *testing.T) {
	expectWhole(t, policy(at("a", guard.Mask), at("a", guard.Remove), at("b", guard.Mask), at("c", guard.Withhold), detecting(guard.Block)), guard.Plain, map[string]string{
		`{"a":1}`: `{}`, `{"b":"CARD"}`: "refused", `{"c":1}`: "refused", `{"c":null}`: unchanged,
	})
}

func TestHandlesAreSparedOnlyWhereTheProtocolHasThem(t *testing.T) {
	p := policy(detecting(guard.Mask), at("id", guard.Mask))
	expectWhole(t, p, guard.MCP, map[string]string{
		`{"id":13812345678,"result":{"nextCursor":"CARD","structuredContent":{"id":1,"taskId":"CARD"}}}`:      `{"id":13812345678,"result":{"nextCursor":"CARD","structuredContent":{"id":"****","taskId":"MASKED"}}}`,
		`{"result":{"tools":[{"outputSchema":{"properties":{"id":{"maximum":CARD}}},"description":"CARD"}]}}`: `{"result":{"tools":[{"outputSchema":{"properties":{"id":{"maximum":CARD}}},"description":"MASKED"}]}}`,
		`{"id":1,"error":{"message":"no card CARD"}}`:                                                         `{"id":1,"error":{"message":"no card MASKED"}}`,
	})
	expectWhole(t, p, guard.A2A, map[string]string{
		`{"tasks":[{"id":"a13812345678","history":[{"role":"ROLE_USER","messageId":"CARD","parts":[{"text":"CARD"},{"data":{"id":1}}]}]}]}`: `{"tasks":[{"id":"a13812345678","history":[{"role":"ROLE_USER","messageId":"CARD","parts":[{"text":"MASKED"},{"data":{"id":"****"}}]}]}]}`,
	})
	expectWhole(t, p, guard.Plain, map[string]string{`{"id":1}`: `{"id":"****"}`})
}

func TestWhatCannotBeInspectedFollowsTheBinaryRule(t *testing.T) {
	for c, bodies := range map[*guard.Dialect][]string{
		guard.A2A: {`{"message":{"parts":[{"raw":"BYTES"}]}}`},
		guard.MCP: {
			`{"result":{"content":[{"data":"BYTES"}]}}`, `{"result":{"contents":[{"blob":"BYTES"}]}}`,
			`{"result":{"messages":[{"content":{"resource":{"blob":"BYTES"}}}]}}`, `{"params":{"result":{"content":[{"data":"BYTES"}]}}}`,
		},
		guard.Plain: {"BYTES"},
	} {
		fillings := []string{"QUJDCARD"}
		if c == guard.Plain {
			fillings = []string{"\xbf\xa8 CARD", "6\x002\x002\x00"} // GBK, UTF-16
		}
		for _, body := range bodies {
			for action, want := range map[guard.Action]string{guard.Pass: unchanged, guard.Remove: strings.Replace(body, "BYTES", "", 1), guard.Block: "refused"} {
				for _, filling := range fillings {
					expectWhole(t, &guard.Policy{Rules: masking.Rules, Binary: action}, c, map[string]string{strings.Replace(body, "BYTES", filling, 1): want})
				}
			}
		}
	}
	expectWhole(t, masking, guard.MCP, map[string]string{`{"result":{"structuredContent":{"content":{"data":"text"}}}}`: unchanged})
	if masking.For(new(call.Call), guard.Plain, false).Screen(t.Context(), &relay.Answer{Status: 206, Body: []byte("62220212")}, guard.Origin{}) == nil {
		t.Error("a range passed")
	}
}

func TestAnUnfinishedTaskShowsNoMoreOfANumberThanAMask(t *testing.T) {
	cases := map[string]string{taskWith("COMPLETED", "total 622202"): unchanged, taskWith("WORKING", "total 100000"): unchanged}
	for _, wrap := range []string{`TASK`, `{"task":TASK}`, `{"tasks":[{},TASK]}`} {
		cases[strings.Replace(wrap, "TASK", taskWith("WORKING", "6222 0212 3"), 1)] = strings.Replace(wrap, "TASK", taskWith("WORKING", "622* **** *"), 1)
	}
	expectWhole(t, masking, guard.A2A, cases)
}

func TestRulesNarrowedToTools(t *testing.T) {
	p := policy(guard.Rule{Detectors: []guard.Detector{guard.Card}, Action: guard.Encrypt, Tools: []string{"report"}})
	for _, c := range []struct {
		tool    string
		tasks   []string
		applies bool
	}{
		{"report", nil, true}, {"rates", nil, false}, {"", nil, false},
		{"report", []string{"t"}, true}, {"rates", []string{"t"}, false}, {"", []string{"t"}, true}, {"rates", []string{"t", "u"}, true},
	} {
		asked := &call.Call{Listing: call.Listing{Tool: c.tool}, Operation: call.Operation{Tasks: c.tasks}}
		if p.Encrypts(asked) != c.applies || (p.For(asked, guard.MCP, false) != nil) != c.applies || p.For(asked, guard.MCP, true) != nil {
			t.Errorf("%+v", c)
		}
	}
}
