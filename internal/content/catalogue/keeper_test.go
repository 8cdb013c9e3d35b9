package catalogue

import (
	"fmt"
	"log/slog"
	"net/url"
	"path/filepath"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/state/vault"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/internal/transport/upstream"
)

func TestASuccessorKeepsCompiledSchemasAndWhatWasSeenToChange(t *testing.T) {
	path := filepath.Join(t.TempDir(), "pins.json")
	pins := Pins{}
	pin := func(name, kind string) {
		pins[name] = testkit.Must(NewPin(Tools, fmt.Appendf(nil, `{"name":%q,"inputSchema":{"type":%q}}`, name, kind)))
		if err := (PinSet{Tools: pins}).Write(path); err != nil {
			t.Fatal(err)
		}
	}
	start := func(earlier *Keeper) (*Keeper, Pins) {
		client := upstream.NewClient(&call.Route{Upstream: new(url.URL)}, nil)
		k := NewKeeper(Settings{Classes: NewClasses("", nil), PinFile: path}, client, vault.Table[Changes]{}, slog.New(slog.DiscardHandler))
		k.Succeed(earlier)
		set, err := k.watches[0].readPins()
		if err != nil {
			t.Fatal(err)
		}
		return k, set.pins[Tools]
	}
	pin("same", "object")
	pin("redefined", "object")
	pin("renewed", "object")
	first, before := start(nil)
	if err := before["same"].CheckResult(t.Context(), nil); err != nil {
		t.Fatal(err)
	}
	first.note(Tools, Changes{"same": before["same"].PinnedAt}) // which no store has yet
	pin("redefined", "array")
	pin("renewed", "object")

	second, after := start(first)
	compiledOf := func(pins Pins, name string) *schemas { return testkit.Must(pins[name].schemas()) }
	if compiledOf(after, "same") != compiledOf(before, "same") || compiledOf(after, "redefined") == compiledOf(before, "redefined") ||
		!after["renewed"].PinnedAt.After(before["renewed"].PinnedAt) {
		t.Errorf("the pins were %v, and are %v", before, after)
	}
	if _, seen := second.view.Load().of(Tools, "same").changes["same"]; !seen {
		t.Error("the change is forgotten")
	}
}
