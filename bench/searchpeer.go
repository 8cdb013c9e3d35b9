package bench

import (
	"cmp"
	"encoding/json"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/content/search"
)

// plainBM25 is the textbook method over an inverted index. It shares no code with the search that it is compared with.
type plainBM25 struct {
	names    []string
	lengths  []float64
	average  float64
	postings map[string][]posting
}

type posting struct{ tool, count int }

func newPlainBM25(tools []search.Tool) *plainBM25 {
	p := &plainBM25{postings: map[string][]posting{}}
	for i, tool := range tools {
		var definition struct{ Description, InputSchema any }
		_ = json.Unmarshal(tool.Definition, &definition) // it was read before
		tokens := plainTokens(tool.Name + " " + textOf(definition.Description) + " " + textOf(definition.InputSchema))
		counts := map[string]int{}
		for _, token := range tokens {
			counts[token]++
		}
		for token, count := range counts {
			p.postings[token] = append(p.postings[token], posting{i, count})
		}
		p.names, p.lengths = append(p.names, tool.Name), append(p.lengths, float64(len(tokens)))
		p.average += float64(len(tokens)) / float64(len(tools))
	}
	return p
}

// textOf returns the names and strings in a JSON value.
func textOf(value any) string {
	var texts []string
	switch value := value.(type) {
	case string:
		return value
	case []any:
		for _, item := range value {
			texts = append(texts, textOf(item))
		}
	case map[string]any:
		for name, member := range value {
			texts = append(texts, name, textOf(member))
		}
	}
	return strings.Join(texts, " ")
}

var (
	camelHump  = regexp.MustCompile(`([a-z0-9])([A-Z])`)
	plainToken = regexp.MustCompile(`[a-z0-9]+|\p{Han}+`)
)

func plainTokens(text string) (tokens []string) {
	for _, token := range plainToken.FindAllString(strings.ToLower(camelHump.ReplaceAllString(text, "$1 $2")), -1) {
		runes := []rune(token)
		if len(runes) == len(token) || len(runes) == 1 {
			tokens = append(tokens, token)
			continue
		}
		for i := range len(runes) - 1 {
			tokens = append(tokens, string(runes[i:i+2]))
		}
	}
	return tokens
}

func (p *plainBM25) rank(query string, limit int) (names []string) {
	const k1, b = 1.2, 0.75
	scores := make([]float64, len(p.names))
	var matched []int
	for _, token := range slices.Compact(slices.Sorted(slices.Values(plainTokens(query)))) { // counting repeats would make it much worse
		having := float64(len(p.postings[token]))
		idf := math.Log(1 + (float64(len(p.names))-having+0.5)/(having+0.5))
		for _, in := range p.postings[token] {
			if scores[in.tool] == 0 {
				matched = append(matched, in.tool)
			}
			count := float64(in.count)
			scores[in.tool] += idf * count * (k1 + 1) / (count + k1*(1-b+b*p.lengths[in.tool]/p.average))
		}
	}
	slices.SortFunc(matched, func(i, j int) int { return cmp.Or(cmp.Compare(scores[j], scores[i]), i-j) })
	for _, tool := range matched[:min(limit, len(matched))] {
		names = append(names, p.names[tool])
	}
	return names
}
