package main

import (
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"testing"
)

type searchBenchRow struct {
	Half, Method string
	Queries      int
	Recall       float64 `json:"recall_at_15"`
	All          float64 `json:"all_in_top_15"`
	NDCG         float64 `json:"ndcg_at_10"`
}

func benchSearch(t *testing.T, flags ...string) []searchBenchRow {
	var report struct{ Results []searchBenchRow }
	p := launch(t, append([]string{"bench", "search", "--json"}, flags...)...).expectExit(t, 0, "")
	if err := json.Unmarshal([]byte(p.stdout.String()), &report); err != nil {
		t.Fatal(err)
	}
	return report.Results
}

func searchSetOf(t *testing.T, queries string) string {
	const tools = "\ufeff" + `{"name":"a","description":"walnut"}` + "\r\n\r\n" + `{"name":"b","description":"pebble"}`
	dir := t.TempDir()
	for name, text := range map[string]string{"tools.jsonl": tools, "queries.jsonl": queries} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestBenchSearchMeetsItsTargetOnTheBankSet(t *testing.T) {
	t.Parallel()
	rows := benchSearch(t, "--halves")
	if len(rows) != 6 || rows[0].Queries != 200 || rows[5].Half != "even" || rows[5].Queries != 100 {
		t.Fatalf("got %+v", rows)
	}
	for _, r := range rows {
		if (r.Recall >= 0.9) != (r.Method == "qifeng") {
			t.Errorf("got %+v", r)
		}
	}
}

func TestBenchSearchJudgesAnySet(t *testing.T) {
	t.Parallel()
	dir := searchSetOf(t, `{"query":"walnut","relevant":["a","b"]}`+"\n"+`{"query":"pebbles","relevant":["b"]}`)
	half := 1 / (1 + 1/math.Log2(3)) // the nDCG of one of two, found first
	rows := benchSearch(t, "--set", dir)
	for i, want := range []searchBenchRow{{Recall: 0.25, All: 0, NDCG: half / 2}, {Recall: 0.75, All: 0.5, NDCG: (half + 1) / 2}} {
		if got := rows[i]; got.Recall != want.Recall || got.All != want.All || math.Abs(got.NDCG-want.NDCG) > 1e-9 {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
	for says, set := range map[string]string{
		`queries.jsonl:1: tools.jsonl has no tool "c"`: searchSetOf(t, `{"query":"x","relevant":["c"]}`),
		`queries.jsonl:2: it needs a "query"`:          searchSetOf(t, "\n{}"),
		"queries.jsonl is empty":                       searchSetOf(t, ""),
		"tools.jsonl: no such file":                    t.TempDir(),
	} {
		launch(t, "bench", "search", "--set", set).expectExit(t, 1, says)
	}
}
