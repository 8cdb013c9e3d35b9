package search

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
)

func described(name, description string) Tool {
	definition, _ := json.Marshal(map[string]any{"name": name, "description": description, "inputSchema": map[string]string{"type": "object"}})
	return Tool{Name: name, Definition: definition}
}

var bankTools = []Tool{
	described("credit_report", "经授权查询个人信用报告。"),
	described("loan_limit", "测算个人贷款的可用授信额度。"),
	described("loan_rate", "查询贷款利率。"),
	described("balance", "查询账户余额。"),
	described("card_loss", "办理借记卡挂失。"),
	described("depository", "签约第三方存管。"),
	described("fx", "查询外汇牌价。"),
	described("remit", "起草汇款指令。"),
	described("core.listHTTPCallbacks", "Lists the webhooks that are registered."),
	described("forecast", "Tomorrow's weather, for any place."),
	described("tx_100234", "Closes a dormant account."),
	described("tx_100235", "Closes a dormant account."),
	{Name: "t1", Definition: []byte(`{"inputSchema":{"properties":{"to":{"properties":{"ibanCode":{"description":"A giro number","enum":["sepa"]}}}}}}`)},
	{Name: "t2", Definition: []byte(`{"annotations":{"title":"Escrow"},"outputSchema":{"properties":{"lien":{}}},"_meta":{"description":"zebra"}}`)},
	{Name: "t3", Domain: "托管", Aliases: []string{"薪金煲"}, Examples: []string{"给娃攒压岁红包"}},
	{Name: "t4", Definition: []byte(`{"description":"A notary stamp","inputSchema":{"prop`)},
}

// indexOf returns an Index of some tools, and their names.
func indexOf(t testing.TB, options Options, tools ...Tool) (x *Index, names []string) {
	x = New(options)
	t.Cleanup(x.Close)
	for _, tool := range tools {
		x.Put(tool)
		names = append(names, tool.Name)
	}
	return x, names
}

func find(t testing.TB, x *Index, r Request) *Result {
	t.Helper()
	result, err := x.Search(t.Context(), r)
	if err != nil {
		t.Fatalf("%q: %v", r.Query, err)
	}
	return result
}

func (r *Result) names() (names []string) {
	for _, hit := range r.Hits {
		names = append(names, hit.Name)
	}
	return names
}

func (r *Result) first() string { return append(r.names(), "")[0] }

func TestTheRightToolComesFirst(t *testing.T) {
	x, all := indexOf(t, Options{}, bankTools...)
	for query, want := range map[string]string{
		"查张三的征信":                    "credit_report",
		"我能贷多少钱":                    "loan_limit",
		"卡丢了":                       "card_loss",
		"挂个失":                       "card_loss",
		"给李四打五千块":                   "remit",
		"韩元的价":                      "fx",
		"帳戶餘額":                      "balance",
		"余\u200b额":                  "balance",
		"ＬＰＲ":                       "loan_rate",
		"帮我check下credit report":     "credit_report",
		"What is my balance?":       "balance",
		"registering a webhook":     "core.listHTTPCallbacks",
		"http callback":             "core.listHTTPCallbacks",
		"do I need an umbrella":     "forecast",
		"rainbot":                   "forecast",
		"call TX_100235 for me":     "tx_100235",
		"IBAN":                      "t1",
		"giro":                      "t1",
		"SEPA":                      "t1",
		"escrow":                    "t2",
		"liens":                     "t2",
		"托管":                        "t3",
		"薪金煲":                       "t3",
		"压岁红包":                      "t3",
		"notary":                    "t4",
		"zebra":                     "",
		"object properties":         "",
		"could you, please? 13800!": "",
		"\xff\xfe":                  "",
	} {
		if got := find(t, x, Request{Query: query, Visible: all}); got.first() != want {
			t.Errorf("%q finds %v, not %q first", query, got.names(), want)
		}
	}
}

func TestAQueryIsSplitAndLosesItsParticulars(t *testing.T) {
	for query, want := range map[string]string{
		"查张三的征信，然后给王小明转5000":                                           "查 征信 | 给 转钱",
		"刘先生 6222021234567890128 余额":                                   "余额",
		"胡润榜":                                                          "胡润榜",
		"Email Mr. Smith at js@example.com, and close ticket AB12345.": "email email | close ticket",
		"Read https://example.com/a.b?c=1. Then summarise it":          "read url | summarise",
	} {
		var parts []string
		for _, p := range find(t, New(Options{}), Request{Query: query}).Parts {
			parts = append(parts, strings.Join(p.Words, " "))
		}
		if got := strings.Join(parts, " | "); got != want {
			t.Errorf("%q is read as %q, not %q", query, got, want)
		}
	}
}

func TestEachThingAskedForGetsATool(t *testing.T) {
	tools := []Tool{described("forecast", "The weather.")}
	for i := range 30 {
		tools = append(tools, described(fmt.Sprint("m", i), "Amortizes a fixed mortgage with escrow and balloon, "+strings.Repeat("slowly ", i*3)))
	}
	x, all := indexOf(t, Options{}, tools...)
	got := find(t, x, Request{Query: "Amortize my fixed mortgage with its escrow and balloon. Then the weather.", Visible: all, Limit: 3})
	if !slices.Contains(got.names(), "forecast") || !slices.Contains(got.names(), "m0") {
		t.Errorf("got %v", got.Hits)
	}
}

func TestEachStageIsCountedAndEachHitExplained(t *testing.T) {
	tools := slices.Clone(bankTools)
	for i := range 120 {
		tools = append(tools, described(fmt.Sprint("notice", i), "报告"))
	}
	x, all := indexOf(t, Options{}, tools...)
	for limit, returned := range map[int]int{0: 15, 1: 1, 50: 50} {
		got := find(t, x, Request{Query: "征信报告", Visible: slices.Concat(all, all, []string{"unknown"}), Limit: limit, Explain: true})
		if want := (Counts{Visible: len(all), Matched: 122, Retrieved: 100, Returned: returned}); got.Counts != want || len(got.Hits) != returned {
			t.Errorf("got %+v, want %+v", got.Counts, want)
		}
		if why := got.Hits[0].Why[0]; !strings.HasPrefix(why, "征信 → 征信/信用报告") || !strings.Contains(why, "in its name, description") {
			t.Errorf("the reason is %q", why)
		}
	}
}

func TestABadRequestIsRefused(t *testing.T) {
	x, all := indexOf(t, Options{}, bankTools...)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for _, c := range []struct {
		ctx   context.Context
		query string
		limit int
		want  error
	}{
		{t.Context(), "", 0, ErrEmptyQuery},
		{t.Context(), " \n\u3000\u200b", 0, ErrEmptyQuery},
		{t.Context(), strings.Repeat("a", MaxQuery+1), 0, ErrLongQuery},
		{t.Context(), strings.Repeat("fx. ", MaxQuery/4), 0, nil},
		{t.Context(), "余额", -1, ErrLimit},
		{t.Context(), "余额", MaxLimit + 1, ErrLimit},
		{ended, "余额", 0, context.Canceled},
	} {
		if _, err := x.Search(c.ctx, Request{Query: c.query, Limit: c.limit, Visible: all}); !errors.Is(err, c.want) {
			t.Errorf("%.20q with a limit of %d: got %v, want %v", c.query, c.limit, err, c.want)
		}
	}
}

func TestOneToolChangesAlone(t *testing.T) {
	x, all := indexOf(t, Options{}, bankTools...)
	before, _ := x.view(all)
	x.Put(described("fx", "Rents a locker."))
	x.Remove("remit")
	for query, want := range map[string]string{"locker": "fx", "牌价": "", "起草指令": ""} {
		if got := find(t, x, Request{Query: query, Visible: all}).first(); got != want {
			t.Errorf("%q finds %q, not %q", query, got, want)
		}
	}
	after, _ := x.view(all)
	if kept := slices.DeleteFunc(after, func(e *entry) bool { return !slices.Contains(before, e) }); len(kept) != len(all)-2 || x.Len() != len(all)-1 {
		t.Errorf("%d of %d entries were kept, and %d are there", len(kept), len(all), x.Len())
	}
}

func TestAHugeToolKeepsItsStrongestTerms(t *testing.T) {
	var text []rune
	for r := range rune(20000) {
		text = append(text, '一'+r)
	}
	x, all := indexOf(t, Options{}, described("rent_locker", string(text)))
	if n := len(x.entries["rent_locker"].terms); n != maxTerms || find(t, x, Request{Query: "locker", Visible: all}).first() == "" {
		t.Errorf("it has %d terms, or lost its name", n)
	}
}

func TestAHiddenToolChangesNothing(t *testing.T) {
	pool := strings.Fields("征信 信用报告 贷款 额度 余额 查询 挂失 丢了 。 然后 credit report loan rain weather stock get list . then tool_3 tool_17 tool_40")
	model := newModel(t)
	compared := 0
	for seed := range uint64(24) {
		random := rand.New(rand.NewPCG(seed, 20))
		text := func() (text string) {
			for range 1 + random.IntN(8) {
				text += pool[random.IntN(len(pool))] + " "
			}
			return text
		}
		var visible, all []Tool
		for i := range 1 + random.IntN(150) {
			tool := described(fmt.Sprint("tool_", i), text())
			tool.Aliases, tool.Examples = []string{text()}, []string{text()}
			if all = append(all, tool); random.IntN(3) == 0 {
				visible = append(visible, tool)
			}
		}
		var options Options
		if seed%4 == 0 {
			options = Options{Embeddings: model.endpoint("/embeddings"), Rerank: model.endpoint("/rerank")}
		}
		alone, names := indexOf(t, options, visible...)
		among, everyName := indexOf(t, options, all...)
		for range 5 {
			r := Request{Query: text(), Limit: 1 + random.IntN(MaxLimit), Explain: true, Visible: everyName}
			find(t, among, r) // another caller, who sees everything
			r.Visible = names
			want := find(t, alone, r)
			random.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
			if got := find(t, among, r); !reflect.DeepEqual(got, want) {
				t.Fatalf("seed %d, %q: among hidden tools\n%+v\nand alone\n%+v", seed, r.Query, got, want)
			}
			compared += len(want.Hits)
		}
	}
	if compared < 500 {
		t.Errorf("only %d hits were compared", compared)
	}
}

func TestSearchesGoOnWhileToolsAndOptionsChange(t *testing.T) {
	options := Options{Embeddings: newModel(t).endpoint("/embeddings")}
	x, all := indexOf(t, options, bankTools...)
	var group sync.WaitGroup
	for _, step := range []func(){
		func() { x.Put(bankTools[0]) },
		func() { x.Remove("fx"); x.Put(described("fx", "牌价")) },
		func() { x.Configure(options) },
		func() {
			if got, err := x.Search(t.Context(), Request{Query: "征信", Visible: all, Explain: true}); err != nil || !slices.Contains(got.names(), "credit_report") {
				t.Errorf("got %+v, %v", got, err)
			}
		},
	} {
		for range 2 {
			group.Go(func() {
				for range 30 {
					step()
				}
			})
		}
	}
	group.Wait()
}

func FuzzAnyToolAndQuery(f *testing.F) {
	f.Add(`{"inputSchema":{"enum":["a",{"properties":{"b":1}}]}}`, "给张三转5000，再看 HTTPServer")
	f.Add(`"text"]}`, "\xffÉ\u0301A王")
	f.Add(`[["x"]] {"title":"余额"}`, "余额")
	f.Fuzz(func(t *testing.T, definition, query string) {
		x, all := indexOf(t, Options{}, Tool{Name: "t", Definition: []byte(definition), Aliases: []string{query}})
		if got, err := x.Search(t.Context(), Request{Query: query, Visible: all, Explain: true}); err == nil {
			if _, err := json.Marshal(got.Hits); err != nil {
				t.Error(err) // as a score that is no number gives
			}
		}
	})
}
