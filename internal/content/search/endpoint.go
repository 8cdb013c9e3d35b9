package search

import (
	"net/http"
	"time"
)

// An Endpoint is a model's server.
type Endpoint struct {
	// URL is whole, as in https://models.bank.example/v1/embeddings or …/v1/rerank.
	URL   string
	Model string
	// Key is sent as a bearer token, if there is one.
	Key string
	// Timeout bounds a search's wait for it. It is two seconds if it is zero.
	Timeout time.Duration
	// Transport is for a private CA or a client certificate. If it is nil, the system's roots are trusted and no proxy is used.
	Transport http.RoundTripper
}
