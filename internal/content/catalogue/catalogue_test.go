package catalogue_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/auth/access"
	"github.com/qifeng-gateway/qifeng/internal/auth/policy/cedar"
	"github.com/qifeng-gateway/qifeng/internal/content/catalogue"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

func TestNarrowingAgreesWithAskingOfEachTool(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	value := func() string { return fmt.Sprint(random.IntN(3)) }
	var entries []*catalogue.Entry
	for i := range 500 {
		e := &catalogue.Entry{Tools: []string{fmt.Sprintf("%03d", i)}, Class: call.Class{Impact: []call.Impact{call.Read, call.Binding}[i%2]}}
		for attribute := range e.Audience {
			for range random.IntN(4) - 1 {
				e.Audience[attribute] = append(e.Audience[attribute], value())
			}
		}
		entries = append(entries, e)
	}
	classes := catalogue.Settings{Classes: catalogue.NewClasses("", entries), Closed: true}.WithoutPins()
	for range 200 {
		caller := &identity.Caller{Branch: value(), DataScope: value(), UserType: value(), Channel: value(), Roles: []string{value(), value()}[:random.IntN(3)]}
		caller.Systems, caller.ComplianceRating, caller.AuthStrength = []string{value(), value()}, value(), value()
		var want []string
		for _, e := range entries {
			if e.Impact != call.Binding && e.Audience.Includes(caller) {
				want = append(want, e.Tools...)
			}
		}
		if got := classes.Narrow(caller); !slices.Equal(got, want) || want == nil {
			t.Fatalf("%+v: got %v, want %v", caller, got, want)
		}
	}
}

func TestSchemaMayReferOnlyToItself(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a reference was fetched") }))
	defer server.Close()
	file := filepath.Join(t.TempDir(), "schema.json")
	if err := os.WriteFile(file, []byte("{}"), 0o600); err != nil {
		t.Fatal(err)
	}
	for schema, usable := range map[string]bool{
		`{"$ref":"#/$defs/a","$defs":{"a":{}}}`:                 true,
		`{"$schema":"http://json-schema.org/draft-07/schema#"}`: true,
		`{"$ref":"` + server.URL + `"}`:                         false,
		`{"$schema":"` + server.URL + `"}`:                      false,
		`{"$ref":"file://` + file + `"}`:                        false,
		`{"$id":"file://` + file + `x","$ref":"schema.json"}`:   false,
		`{"type":"thing"}`:                                      false,
	} {
		if err := testkit.Must(catalogue.NewPin(catalogue.Tools, []byte(`{"name":"a","inputSchema":`+schema+`}`))).CheckResult(t.Context(), nil); (err == nil) != usable {
			t.Errorf("%s: got %v", schema, err)
		}
	}
}

func TestPinsSurviveAnEditorButNoEdit(t *testing.T) {
	const definition = `{"name":"查询","description":"<b>","inputSchema":{"const":6222020000000000001}}`
	path := filepath.Join(t.TempDir(), "pins.json")
	if err := (catalogue.PinSet{{"查询": testkit.Must(catalogue.NewPin(catalogue.Tools, []byte(definition)))}}).Write(path); err != nil {
		t.Fatal(err)
	}
	text := string(testkit.Must(os.ReadFile(path)))
	for saved, want := range map[string]string{
		"\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"): definition,
		strings.Replace(text, "<b>", "<i>", 1):            "was edited",
		strings.Replace(text, `pins": 1`, `pins": 2`, 1):  "has format 2",
		`{"qifeng_tool_pins": 2, "tools": {}}`:            "has format 2",
		`{}`:                                              "not a file of tool pins",
		text[:len(text)/2]:                                "unexpected EOF",
	} {
		_ = os.WriteFile(path, []byte(saved), 0o600)
		pins, err := catalogue.ReadPins(path)
		if err == nil && string(pins[catalogue.Tools]["查询"].Definition()) != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

// The file is as format 1 wrote it, and is never made again.
func TestPinsOfFormat1StayReadable(t *testing.T) {
	pin := testkit.Must(catalogue.ReadPins("testdata/pins-1.json"))[catalogue.Tools]["查询"]
	if pin == nil || pin.PinnedAt.Year() != 2026 || !pin.Matches([]byte(`{"inputSchema":{"type":"object"},"description":"<b>","name":"查询"}`)) {
		t.Errorf("got %+v", pin)
	}
}

// BenchmarkNarrow finds one branch's thousand tools among 300,000, each with an entry of its own.
// Either way, the starter policy confirms that thousand.
func BenchmarkNarrow(b *testing.B) {
	var entries []*catalogue.Entry
	for i := range 300_000 {
		entries = append(entries, &catalogue.Entry{Tools: []string{fmt.Sprint("tool_", i)}, Audience: catalogue.Audience{
			catalogue.Branch: {fmt.Sprint(i % 100)}, catalogue.Role: {fmt.Sprint(i % 3)}, catalogue.Channel: {"portal", "erp"},
		}})
	}
	classes, policy := catalogue.NewClasses("", entries), testkit.Must(cedar.Load("../../dev/devsetup/policy.cedar"))
	asker := access.Asker{Caller: &identity.Caller{Kind: identity.User, Branch: "7", Roles: []string{"1"}, Channel: "erp"}}
	allowed := func(name string) bool {
		return testkit.Must(asker.Decide(b.Context(), policy, access.ToUse(mcp.CallTool, name)))[0] == nil
	}
	each := func(usable func(*catalogue.Entry) bool) (names []string) {
		for _, e := range entries {
			if usable(classes.Entry(e.Tools[0])) {
				names = append(names, e.Tools...)
			}
		}
		return names
	}
	for _, way := range []struct {
		name string
		find func() []string
	}{
		{"index", func() []string {
			names := catalogue.Settings{Classes: classes, Closed: true}.WithoutPins().Narrow(asker.Caller)
			var needs [][]access.Need
			for _, name := range names {
				needs = append(needs, access.ToUse(mcp.CallTool, name))
			}
			return names[:len(slices.DeleteFunc(testkit.Must(asker.Decide(b.Context(), policy, needs...)), func(d *access.Denial) bool { return d != nil }))]
		}},
		{"each-by-audience-then-policy", func() []string {
			return each(func(e *catalogue.Entry) bool { return e.Audience.Includes(asker.Caller) && allowed(e.Tools[0]) })
		}},
		{"each-by-policy-and-audience", func() []string {
			return each(func(e *catalogue.Entry) bool { return allowed(e.Tools[0]) && e.Audience.Includes(asker.Caller) })
		}},
	} {
		b.Run(way.name, func(b *testing.B) {
			for b.Loop() {
				if found := len(way.find()); found != 1000 {
					b.Fatalf("found %d", found)
				}
			}
		})
	}
}
