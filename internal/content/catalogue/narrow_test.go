package catalogue

import (
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/dev/manytools"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

// A search trusts the groups in place of Check, so they must agree for every caller and after every change.
func TestGroupsHoldJustTheToolsThatPassCheck(t *testing.T) {
	const count, each = 3, 20
	for _, settings := range []Settings{{}, {PinFile: t.TempDir()}, {PinFile: t.TempDir(), Closed: true}} {
		servers := manytools.New(count, each)
		listener := httptest.NewServer(servers)
		defer listener.Close()
		settings.Poll, settings.Classes = time.Hour, NewClasses("", []*Entry{
			{Tools: []string{"s000_*"}, Audience: Audience{Role: {"teller", "manager"}}},
			{Tools: []string{"s001_*", "s000_never_offered"}, Audience: Audience{Role: {"manager"}}},
			{Tools: []string{manytools.Tool(0, 1), manytools.Tool(2, 1)}},
			{Tools: []string{manytools.Tool(0, 2), "*" + manytools.Tool(1, 2)[4:]}, Class: call.Class{Impact: call.Binding}},
			{Tools: []string{"*" + manytools.Tool(1, 3)[4:]}}, // which disputes that tool
		})
		k := gatherer(settings, listener.URL, count)
		for _, w := range k.watches {
			pins := Pins{}
			err := EachOffered(t.Context(), w.client, Tools, func(name string, definition []byte) { pins[name] = testkit.Must(NewPin(Tools, definition)) })
			if delete(pins, manytools.Tool(0, 4)); err != nil || settings.PinFile != "" && (PinSet{pins}).Write(k.PinFileOf(w.client.Route)) != nil {
				t.Fatal(err)
			}
		}
		for changed := range 3 {
			for _, w := range k.watches {
				if err := w.look(t.Context(), Tools); err != nil {
					t.Fatal(err)
				}
			}
			view := k.view.Load()
			for _, roles := range [][]string{nil, {"teller"}, {"manager", "teller"}} {
				caller := &identity.Caller{Roles: roles}
				var got, want []string
				for _, group := range view.Groups(caller) {
					got = append(got, group.Admitted...)
				}
				for i := range count * each {
					if tool := manytools.Tool(i/each, i%each); view.Admits(tool) && view.Check(tool, caller) == nil {
						want = append(want, tool)
					}
				}
				slices.Sort(got)
				if slices.Sort(want); !slices.Equal(got, want) || want == nil {
					t.Fatalf("closed %t, pins %q, roles %v: got %v, want %v", settings.Closed, settings.PinFile, roles, got, want)
				}
			}
			servers.Change(changed, 5)
		}
	}
}
