package catalogue_test

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/content/catalogue"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/internal/transport/upstream"
)

// offered lists the tools of a server with these results, by raw cursor, and returns how many requests that took.
func offered(t *testing.T, page func(cursor string) (result string)) (names string, requests int, err error) {
	var count atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		count.Add(1)
		w.Header().Set("Content-Type", "text/event-stream")
		_, _ = fmt.Fprintf(w, "data: {\"id\":1,%s}\n\n", page(string(jsonscan.Get(testkit.Must(io.ReadAll(r.Body)), "params", "cursor"))))
		if _ = http.NewResponseController(w).Flush(); count.Load() == 1 {
			<-r.Context().Done() // a stream that stays open
		}
	}))
	defer server.Close()
	client := upstream.NewClient(&call.Route{Upstream: testkit.Must(url.Parse(server.URL + "/mcp"))}, nil)
	defer client.Close()
	seen := map[string]bool{}
	err = catalogue.EachOffered(t.Context(), client, catalogue.Tools, func(name string, _ []byte) { seen[name] = true })
	return strings.Join(slices.Sorted(maps.Keys(seen)), ""), int(count.Load()), err
}

func TestAListOfToolsEndsPromptly(t *testing.T) {
	page := func(tool, next string) string {
		return `"result":{"tools":[{"name":"` + tool + `"}],"nextCursor":` + next + `}`
	}
	for name, pages := range map[string]map[string]string{
		"an empty cursor leads back":  {``: page("a", `"2"`), `"2"`: page("b", `""`), `""`: page("a", `"2"`)},
		"it leads back with news":     {``: page("a", `"2"`), `"2"`: page("b", `""`), `""`: page("a", `"a fresh cursor"`)},
		"it is refused":               {``: page("a", `"2"`), `"2"`: page("b", `""`), `""`: `"error":{"code":-32602}`},
		"it leads on, as MCP intends": {``: page("a", `""`), `""`: `"result":{"tools":[],"nextCursor":"3"}`, `"3"`: page("b", "null")},
	} {
		if names, requests, err := offered(t, func(cursor string) string { return pages[cursor] }); names != "ab" || requests != 3 || err != nil {
			t.Errorf("%s: got %q in %d requests, %v", name, names, requests, err)
		}
	}
	_, requests, err := offered(t, func(cursor string) string {
		return fmt.Sprintf(`"result":{"tools":[],"nextCursor":"%s"}`, strings.Trim(cursor, `"`)+"x")
	})
	if requests != 100 || err == nil {
		t.Errorf("empty pages took %d requests, %v", requests, err)
	}
}
