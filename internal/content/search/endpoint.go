package search

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"sync/atomic"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/content/guard"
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

const (
	defaultTimeout = 2 * time.Second
	// rest is how long searches do without an endpoint that kept one of them waiting in vain.
	rest           = 5 * time.Second
	maxConnections = 64
	maxAnswer      = 16 << 20
)

var (
	errSlow    = errors.New("it did not answer in time")
	errResting = fmt.Errorf("it did not answer in time, less than %v ago", rest)
)

// A refusal is the status of an answer that is not a success.
type refusal int

func (r refusal) Error() string { return fmt.Sprintf("it answered with HTTP status %d", int(r)) }

// A client calls an Endpoint.
type client struct {
	Endpoint
	http     *http.Client
	lastSlow atomic.Pointer[time.Time]
}

func newClient(e Endpoint) *client {
	e.Timeout = cmp.Or(e.Timeout, defaultTimeout)
	if e.Transport == nil {
		e.Transport = &http.Transport{MaxConnsPerHost: maxConnections, MaxIdleConnsPerHost: maxConnections, IdleConnTimeout: time.Minute}
	}
	// A redirect would take the query to a server that the bank did not name.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &client{Endpoint: e, http: &http.Client{Transport: e.Transport, CheckRedirect: stay}}
}

// ask is post for a search, which waits no longer than the Timeout, and not at all for an endpoint that was just too slow.
func (c *client) ask(ctx context.Context, request, answer any) error {
	if last := c.lastSlow.Load(); last != nil && time.Since(*last) < rest {
		return errResting
	}
	ctx, cancel := context.WithTimeoutCause(ctx, c.Timeout, errSlow)
	defer cancel()
	err := c.post(ctx, request, answer)
	if err != nil && errors.Is(context.Cause(ctx), errSlow) {
		c.lastSlow.Store(new(time.Now()))
		return errSlow
	}
	return err
}

// post returns errors that quote neither the URL, which may hold a key, nor the answer, which may repeat the query.
func (c *client) post(ctx context.Context, request, answer any) error {
	body, err := json.Marshal(request)
	if err != nil {
		return err
	}
	r, err := http.NewRequestWithContext(ctx, http.MethodPost, c.URL, bytes.NewReader(body))
	if err != nil {
		return errors.New("its URL is not valid")
	}
	r.Header.Set("Content-Type", "application/json")
	if c.Key != "" {
		r.Header.Set("Authorization", "Bearer "+c.Key)
	}
	response, err := c.http.Do(r)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return failed.Err
	} else if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return refusal(response.StatusCode)
	} else if json.NewDecoder(io.LimitReader(response.Body, maxAnswer)).Decode(answer) != nil {
		return fmt.Errorf("its answer is not the expected JSON, within %d MiB", maxAnswer>>20)
	}
	return nil
}

const anyDigit = `[\p{Nd}*〇零幺一二三四五六七八九]`

var longNumber = regexp.MustCompile(anyDigit + `(?:\PL{0,3}` + anyDigit + `){6,}[Xx]?`)

// mask returns a query as an endpoint may have it. The guard knows card, ID and mobile numbers in their many spellings. It leaves
// their ends, and passes one with a mistyped digit, so every long number goes too: a model has no use for any.
func mask(query string) (string, error) {
	masked, ok := guard.MaskNumbers(fold(query))
	if !ok {
		return "", errors.New("the query could not be masked, so it was not sent")
	}
	return longNumber.ReplaceAllString(masked, "***"), nil
}
