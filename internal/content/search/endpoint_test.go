package search

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// A model is a simulated server of embeddings and reranking. All it knows is that a "nest egg" has to do with 余额.
type model struct {
	*httptest.Server
	mu        sync.Mutex
	queries   []string // and the texts that were embedded
	documents []string
	intercept func(w http.ResponseWriter, r *http.Request, texts []string) (done bool)
}

func isAboutSavings(text string) bool {
	return strings.Contains(text, "nest egg") || strings.Contains(text, "余额")
}

func newModel(t *testing.T) *model {
	m := new(model)
	m.Server = httptest.NewServer(m)
	t.Cleanup(m.Close)
	return m
}

// RoundTrip serves without a socket, for synctest.
func (m *model) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	m.ServeHTTP(w, r)
	return w.Result(), nil
}

func (m *model) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var request struct {
		Model, Query     string
		Input, Documents []string
	}
	body, _ := io.ReadAll(r.Body)
	if json.Unmarshal(body, &request) != nil || request.Model != "m" || r.Header.Get("Authorization") != "Bearer secret" {
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	m.mu.Lock()
	if m.queries, m.documents = append(m.queries, request.Input...), append(m.documents, request.Documents...); request.Query != "" {
		m.queries = append(m.queries, request.Query)
	}
	intercept := m.intercept
	m.mu.Unlock()
	if intercept != nil && intercept(w, r, request.Input) {
		return
	}
	var data, results []map[string]any
	for i, text := range slices.Backward(request.Input) {
		embedding := []float32{0.01, 1, float32(len(text)%7) / 10}
		if isAboutSavings(text) {
			embedding[0] = 9
		}
		data = append(data, map[string]any{"index": i, "embedding": embedding})
	}
	for i, text := range request.Documents {
		results = append(results, map[string]any{"index": i, "relevance_score": map[bool]float32{true: 0.9, false: -2}[isAboutSavings(text)]})
	}
	_ = json.NewEncoder(w).Encode(map[string]any{"data": data, "results": results})
}

func (m *model) endpoint(path string) *Endpoint {
	return &Endpoint{URL: m.URL + path + "?key=secret", Model: "m", Key: "secret", Timeout: 20 * time.Second}
}

func (m *model) set(intercept func(http.ResponseWriter, *http.Request, []string) bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.intercept = intercept
}

// take returns the queries and texts that came since it was last called.
func (m *model) take() (texts []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	texts, m.queries = m.queries, nil
	return texts
}

func TestEmbeddingsAreFusedInAndFetchedOnce(t *testing.T) {
	m := newModel(t)
	options := Options{Embeddings: m.endpoint("/embeddings")}
	x, all := indexOf(t, options, bankTools...)
	r := Request{Query: "nest egg notary", Visible: all[1:], Explain: true, Limit: 2}
	got := find(t, x, r)
	if !slices.Equal(got.names(), []string{"t4", "balance"}) || got.Counts.Embedded != len(all)-1 || !slices.Contains(got.Hits[1].Why, "number 1 by embeddings") {
		t.Errorf("got %+v", got)
	}
	if sent := m.take(); len(sent) != len(all) || strings.Contains(fmt.Sprint(sent), "credit_report") {
		t.Errorf("the query and the visible tools should have been sent, not %q", sent)
	}
	x.Configure(options)
	x.Put(described("fx", "牌价"))
	find(t, x, r)
	if sent := m.take(); !slices.Equal(sent, []string{r.Query, "fx 牌价"}) {
		t.Errorf("after a reload and one change, %q were sent", sent)
	}
	x.Configure(Options{Embeddings: m.endpoint("/another")})
	if find(t, x, r); len(m.take()) != len(all) {
		t.Error("another model was given the vectors of the first")
	}
}

func TestARerankerOrdersWhatWasRetrieved(t *testing.T) {
	m := newModel(t)
	x, all := indexOf(t, Options{Rerank: m.endpoint("/rerank")}, bankTools...)
	r := Request{Query: "查询利率", Visible: all[1:]}
	got := find(t, x, r)
	if !slices.Equal(got.names()[:2], []string{"balance", "loan_rate"}) || got.Counts.Reranked != len(m.documents) || strings.Contains(fmt.Sprint(m.documents), "credit_report") {
		t.Errorf("got %+v from %q", got, m.documents)
	}
	m.set(answering(200, `{"results":[{"index":1,"relevance_score":0.5}]}`))
	if few := find(t, x, r); len(few.Hits) != len(got.Hits) || few.Hits[1].Name != "loan_rate" {
		t.Errorf("with a score for one, got %+v", few)
	}
}

func TestNoEndpointGetsANumber(t *testing.T) {
	m := newModel(t)
	x, all := indexOf(t, Options{Embeddings: m.endpoint("/embeddings"), Rerank: m.endpoint("/rerank")}, bankTools...)
	find(t, x, Request{Query: "余额", Visible: all})
	m.take()
	for _, number := range []string{
		"6222021234567890128", "6222 0212 3456 7890 128", "6222-0212-3456-7890-129", "６２２２０２１２３４５６７８９０１２８", "11010119900307451X",
		"+86 138 0013 8000", "138.0013.8000", "138\u200b0013\u200b8000", "一三八零零一三八零零零", `{"phone":"1380013\u0038000"}`,
		"138，0013，8000", "(138)0013(8000)", "6222、0212、3456、7890、129", "6222|0212|3456|7890|129", "幺三八，零零一三，八零零零",
	} {
		got := find(t, x, Request{Query: "查余额。号码 " + number + " 的", Visible: all})
		sent := m.take()
		if len(sent) < 2 || got.Failures != nil || !strings.Contains(sent[0], "查余额") {
			t.Errorf("%s: %q were sent, with %v", number, sent, got.Failures)
		}
		for _, middle := range []string{"0013", "3456", "1990", "零零一三"} {
			if strings.Contains(fmt.Sprint(sent), middle) {
				t.Errorf("%s was sent as %q", number, sent)
			}
		}
	}
}

func answering(status int, body string) func(http.ResponseWriter, *http.Request, []string) bool {
	return func(w http.ResponseWriter, _ *http.Request, _ []string) bool {
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
		return true
	}
}

func TestTheEmbeddedSearchAnswersWhenAnEndpointFails(t *testing.T) {
	plain, all := indexOf(t, Options{}, bankTools...)
	r := Request{Query: "查询征信", Visible: all}
	want, m := find(t, plain, r), newModel(t)
	x, _ := indexOf(t, Options{Embeddings: m.endpoint("/embeddings"), Rerank: m.endpoint("/rerank")}, bankTools...)
	check := func(fault string) {
		got := find(t, x, r)
		if !reflect.DeepEqual(got.Hits, want.Hits) || len(got.Failures) != 2 || !strings.Contains(got.Failures[1].Note(), "rerank") {
			t.Errorf("%s: got %+v", fault, got)
		} else if text := fmt.Sprint(got.Failures); strings.Contains(text, "secret") || strings.Contains(text, "征信") {
			t.Errorf("%s: the failures are %s", fault, text)
		}
	}
	for body, status := range map[string]int{
		"查询征信 is too much": 500, "moved": 307, "<html>": 200, "{}": 200,
		`{"data":[{"index":7,"embedding":[1]}],"results":[{"index":99,"relevance_score":1}]}`:                               200,
		`{"data":[{"index":0,"embedding":[]}],"results":[{"index":0,"relevance_score":1},{"index":0,"relevance_score":1}]}`: 200,
		`{"data":[{"index":0,"embedding":[1]}],"results":[{"index":0}]}`:                                                    200,
	} {
		m.set(answering(status, body))
		if check(body); status == 307 && len(m.take()) != 2 {
			t.Error("a redirect was followed")
		}
		m.take()
	}
	if m.set(nil); find(t, x, r).Failures != nil {
		t.Error("it did not recover")
	}
	m.Close()
	check("down")
}

func TestOnlyOneSearchWaitsForASilentEndpoint(t *testing.T) {
	m := newModel(t)
	m.set(func(_ http.ResponseWriter, r *http.Request, _ []string) bool { <-r.Context().Done(); return true })
	endpoint := m.endpoint("/rerank")
	endpoint.Timeout = 50 * time.Millisecond
	x, all := indexOf(t, Options{Rerank: endpoint}, bankTools...)
	for _, want := range []error{errSlow, errResting} {
		if got := find(t, x, Request{Query: "征信", Visible: all}); got.first() != "credit_report" || !reflect.DeepEqual(got.Failures, []Failure{{"rerank", want}}) {
			t.Errorf("got %+v, want %v", got, want)
		}
	}
	m.set(nil)
	x.setup.reranker.Timeout = time.Minute
	x.setup.reranker.lastSlow.Store(new(time.Now().Add(-rest)))
	if got := find(t, x, Request{Query: "征信", Visible: all}); got.Failures != nil {
		t.Errorf("after its rest, got %v", got.Failures)
	}
}

func TestVectorsComeInTheBackgroundInBatchesThatTheServerTakes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, release := new(model), make(chan struct{})
		m.set(func(w http.ResponseWriter, _ *http.Request, texts []string) bool {
			if len(texts) > 1 {
				<-release
			}
			if len(texts) > 5 {
				w.WriteHeader(http.StatusRequestEntityTooLarge)
			}
			return len(texts) > 5
		})
		endpoint := &Endpoint{URL: "http://model.invalid/embeddings", Model: "m", Key: "secret", Timeout: time.Second, Transport: m}
		x, all := indexOf(t, Options{Embeddings: endpoint}, bankTools...)
		r := Request{Query: "nest egg", Visible: all}
		if got := find(t, x, r); got.Hits != nil || len(got.Failures) != 1 {
			t.Errorf("before the vectors came, got %+v", got)
		}
		close(release)
		synctest.Wait()
		if got := find(t, x, r); got.first() != "balance" {
			t.Errorf("got %+v", got)
		}
	})
}

func TestTheCacheOfVectorsIsBounded(t *testing.T) {
	x, all := indexOf(t, Options{Embeddings: newModel(t).endpoint("/embeddings")}, bankTools...)
	cache := newVectorCache(5 * (3 + cacheOverhead))
	x.setup.embedder.cache = cache
	for _, visible := range [][]string{all[:5], all[5:10], all[:5], all[:6]} {
		if got := find(t, x, Request{Query: "nest egg", Visible: visible}); (got.Failures != nil) != (len(visible) > 5) || cache.vectors.Len() != 5 {
			t.Errorf("with %d visible, %d are kept, and the failures are %v", len(visible), cache.vectors.Len(), got.Failures)
		}
	}
}
