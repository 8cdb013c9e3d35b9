package live

import (
	"net/http"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/content/search"
)

// newSearch reads the glossaries anew, since a reload may be for their sake.
func newSearch(review config.Review, key string, given *config.Search) *search.Options {
	if given == nil {
		return nil
	}
	glossary, err := search.ReadGlossary(given.Glossaries...)
	review.Check(key+".glossaries", err)
	return &search.Options{Glossary: glossary, Embeddings: endpointOf(given.Embeddings), Rerank: endpointOf(given.Rerank)}
}

func endpointOf(model *config.Model) *search.Endpoint {
	if model == nil {
		return nil
	}
	endpoint := &search.Endpoint{URL: model.URL, Model: model.Name, Key: model.Token, Timeout: model.Timeout}
	if model.TLS != nil {
		endpoint.Transport = &http.Transport{TLSClientConfig: model.TLS, MaxIdleConnsPerHost: 32, IdleConnTimeout: time.Minute}
	}
	return endpoint
}
