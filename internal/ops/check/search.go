package check

import (
	"context"
	"fmt"

	"github.com/qifeng-gateway/qifeng/internal/content/search"
	"github.com/qifeng-gateway/qifeng/internal/live"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
)

// searchTrials only warn of an endpoint, as searches go on without it.
func searchTrials(cfg *live.Gateway, route *call.Route) []trial {
	options := cfg.Content[route.Path].Search
	if options == nil {
		return nil
	}
	return []trial{{name: "search " + route.Path, try: func(ctx context.Context) (string, error) {
		found := fmt.Sprintf("the embedded search, with the starter glossary and %d of the bank's", len(cfg.Searches[route.Path].Glossaries))
		if failures := probe(ctx, *options); len(failures) > 0 {
			for _, failure := range failures {
				found += fmt.Sprintf("\nit does without the %s endpoint: %v", failure.Endpoint, failure.Err)
			}
			return "", warnf("%s\nhint: Check its url, model and token.", found)
		}
		if options.Embeddings != nil {
			found += "; the embeddings endpoint answers"
		}
		if options.Rerank != nil {
			found += "; the rerank endpoint answers"
		}
		return found, nil
	}}}
}

func probe(ctx context.Context, options search.Options) []search.Failure {
	index := search.New(options)
	defer index.Close()
	names := []string{"exchange_rates", "deposit_rates"}
	for _, name := range names {
		index.Put(search.Tool{Name: name})
	}
	result, err := index.Search(ctx, search.Request{Query: "rates", Visible: names})
	if err != nil {
		return []search.Failure{{Endpoint: "search", Err: err}}
	}
	return result.Failures
}
