package catalogue

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/dev/manytools"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
	"github.com/qifeng-gateway/qifeng/internal/state/vault"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/internal/transport/upstream"
	"github.com/qifeng-gateway/qifeng/ledger"
)

// noRecords is a store in which no change is ever found, and any is taken.
type noRecords struct{ ledger.Records }

func (noRecords) Record(context.Context, string) (ledger.Record, error) { return ledger.Record{}, nil }
func (noRecords) Swap(_ context.Context, _ string, _ []byte, next ledger.Record) ([]byte, error) {
	return next.Value, nil
}

func gatherer(settings Settings, base string, servers int) *Keeper {
	route := &call.Route{Path: "/mcp", Upstream: new(url.URL), Servers: call.Routes{}}
	client := upstream.NewClient(route, nil)
	for i := range servers {
		name := manytools.Name(i)
		server := &call.Route{Path: "/mcp", Upstream: testkit.Must(url.Parse(base + "/" + name)), Server: call.Server{Name: name, Prefix: name + "_"}}
		route.Servers, client.Servers = append(route.Servers, server), append(client.Servers, upstream.NewClient(server, nil))
	}
	return NewKeeper(settings, client, vault.Table[Changes]{Records: noRecords{}, Vault: vault.New(vault.Key{1})}, slog.New(slog.DiscardHandler))
}

func TestOnlyWhatChangedCostsWork(t *testing.T) {
	servers := manytools.New(3, 260)
	listener := httptest.NewServer(servers)
	defer listener.Close()
	settings := Settings{Classes: NewClasses("", nil), Closed: true, PinFile: t.TempDir(), Poll: time.Hour}
	k := gatherer(settings, listener.URL, 3)
	for _, w := range k.watches {
		pins := Pins{}
		err := EachOffered(t.Context(), w.client, Tools, func(name string, definition []byte) { pins[name] = testkit.Must(NewPin(Tools, definition)) })
		if err != nil || (PinSet{pins}).Write(k.PinFileOf(w.client.Route)) != nil {
			t.Fatal(err)
		}
	}
	var told []Update
	feed := NewFeed(func(updates []Update) { told = append(told, updates...) })
	poll := func(k *Keeper) *View {
		told = nil
		k.Subscribe(feed)
		feed.dropOthers(k)
		for _, w := range k.watches {
			if err := w.look(t.Context(), Tools); err != nil {
				t.Fatal(err)
			}
		}
		return k.view.Load()
	}
	pagesOf := func(k *Keeper, server int) []*page { return k.watches[server].lists[Tools].Load().pages }

	first, pages, tool := poll(k), pagesOf(k, 1), manytools.Tool(1, 255)
	want := strings.Replace(string(manytools.Definition(1, 255, 0)), `"name":"`, `"name":"s001_`, 1)
	if len(told) != 3*260 || string(first.Definition(tool)) != want {
		t.Fatalf("%d were told of, and one is %s", len(told), first.Definition(tool))
	}
	if poll(k) != first || told != nil || !slices.Equal(pagesOf(k, 1), pages) {
		t.Error("a poll that found nothing new made something anew")
	}

	servers.Change(1, 255)
	second := poll(k)
	if len(told) != 1 || told[0].Name != tool || told[0].Definition != nil || second.Admits(tool) {
		t.Errorf("after a change, %d were told of", len(told))
	}
	if second.servers[0] != first.servers[0] || second.servers[2] != first.servers[2] || pagesOf(k, 1)[0] != pages[0] {
		t.Error("a change cost work for another server, or another page")
	}

	successor := gatherer(settings, listener.URL, 2)
	successor.Succeed(k)
	feed.Retell(func(name string) bool { return name == manytools.Tool(0, 7) })
	if third := poll(successor); len(told) != 260+1 || told[260].Name != manytools.Tool(0, 7) || third.Admits(tool) || third.servers[0] != first.servers[0] {
		t.Errorf("after a reload without one server, %d were told of", len(told))
	}
}

func TestAHugeListHidesItsServerAndIsNotFetchedAtOnceAgain(t *testing.T) {
	var pages atomic.Int64
	listener := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		page, tools := pages.Add(1), make([]string, 10_000)
		for i := range tools {
			tools[i] = fmt.Sprintf(`{"name":"%d.%d"}`, page, i)
		}
		_, _ = w.Write(mcp.Respond([]byte("1"), fmt.Appendf(nil, `{"tools":[%s],"nextCursor":"%d"}`, strings.Join(tools, ","), page)))
	}))
	defer listener.Close()
	k := gatherer(Settings{Classes: NewClasses("", nil), Closed: true, PinFile: t.TempDir(), Poll: time.Hour}, listener.URL, 1)
	for range 2 {
		if err := k.watches[0].look(t.Context(), Tools); !errors.Is(err, errTooLong) || pages.Load() != 6 || k.Servers()[0].Up {
			t.Errorf("got %v after %d pages", err, pages.Load())
		}
	}
}

// Some servers never answer a method that they lack.
func TestASilentListIsEmptyIfItsServerDisclaimsIt(t *testing.T) {
	listener := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write(mcp.Respond([]byte("1"), []byte(`{"capabilities":{"resources":{}}}`)))
	}))
	defer listener.Close()
	client := gatherer(Settings{Classes: NewClasses("", nil), Poll: time.Hour}, listener.URL, 1).watches[0].client
	for kind, want := range map[Kind]bool{Prompts: true, Templates: false, Tools: false} {
		if hasNone(t.Context(), client, kind, context.DeadlineExceeded) != want {
			t.Errorf("%ss: want %t", kind, want)
		}
	}
}

func TestCompiledSchemasAreBounded(t *testing.T) {
	for i := range keptCompiled + 10 {
		if err := testkit.Must(NewPin(Tools, fmt.Appendf(nil, `{"name":"%d","inputSchema":{}}`, i))).CheckResult(t.Context(), nil); err != nil {
			t.Fatal(err)
		}
	}
	if compiled.Len() != keptCompiled {
		t.Errorf("%d are kept", compiled.Len())
	}
}
