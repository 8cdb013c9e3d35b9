package demo

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/proxy/adapter"
)

// A wiretap sits between an adapter and the gateway. It keeps the last
// exchange, and may change the answer.
type wiretap struct {
	meddle  func(answer []byte) []byte
	request *http.Request
	answer  []byte
}

func (w *wiretap) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := http.DefaultTransport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if w.answer, err = readAll(response); w.meddle != nil {
		w.answer = w.meddle(w.answer)
	}
	w.request, response.Body = request, io.NopCloser(bytes.NewReader(w.answer))
	return response, err
}

func readAll(response *http.Response) ([]byte, error) {
	body, err := io.ReadAll(response.Body)
	return body, errors.Join(err, response.Body.Close())
}

// through returns a client whose adapter reaches the gateway through the tap.
func (s *Stage) through(tap *wiretap) (*http.Client, error) {
	config := s.Partner
	config.Transport, config.ResumeFor = tap, -1
	transport, err := adapter.New(config)
	return &http.Client{Transport: transport}, err
}

func (s *Stage) get(ctx context.Context, tap *wiretap, path string) ([]byte, error) {
	client, clientErr := s.through(tap)
	request, requestErr := http.NewRequestWithContext(ctx, http.MethodGet, s.Adapter+path, nil)
	if err := errors.Join(clientErr, requestErr); err != nil {
		return nil, err
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	body, err := readAll(response)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", response.Status, body)
	}
	return body, err
}

func (s *Stage) encryptedStream(ctx context.Context) error {
	tap := new(wiretap)
	native, err := s.get(ctx, tap, "/http/statement")
	if err != nil {
		return err
	}
	if bytes.Contains(tap.answer, []byte(`"amount"`)) {
		return errors.New("the statement travelled in plaintext")
	}
	say("the agent reads:\n%s\n", strings.TrimSpace(string(native)))
	say("\nthe wire carried meta, ciphertext and seal:\n%s", strings.Split(string(tap.answer), "\n\n")[1])
	return os.WriteFile(s.path(savedStream), tap.answer, 0o644)
}

func (s *Stage) alteredEvent(ctx context.Context) error {
	say("(the offer's 3.45%% becomes 0.45%%)")
	return s.expectRefusal(ctx, envelope.ErrBrokenChain, func(answer []byte) []byte {
		return bytes.Replace(answer, []byte("3.45%"), []byte("0.45%"), 1)
	})
}

func (s *Stage) cutStream(ctx context.Context) error {
	say("(the connection closes cleanly, between two frames)")
	return s.expectRefusal(ctx, envelope.ErrTruncated, func(answer []byte) []byte {
		return bytes.Join(bytes.SplitAfter(answer, []byte("\n\n"))[:3], nil)
	})
}

func (s *Stage) expectRefusal(ctx context.Context, class envelope.Class, meddle func([]byte) []byte) error {
	client, err := s.through(&wiretap{meddle: meddle})
	if err != nil {
		return err
	}
	if err = s.askForLoan(ctx, client, loanRequest, nil); err == nil || !strings.Contains(err.Error(), string(class)) {
		return errors.Join(fmt.Errorf("the agent was not told %q", string(class)), err)
	}
	say("refused: %v", err)
	return nil
}

func (s *Stage) replayedRequest(ctx context.Context) error {
	tap := new(wiretap)
	rates, err := s.get(ctx, tap, "/http/rates")
	if err != nil {
		return err
	}
	say("the original: %s", rates)
	response, err := http.DefaultTransport.RoundTrip(tap.request.Clone(ctx))
	if err != nil {
		return err
	}
	refusal := response.Header.Get(envelope.HeaderError)
	if _, err := readAll(response); err != nil || refusal != string(envelope.Replayed) {
		return errors.Join(fmt.Errorf("the copy got %s", response.Status), err)
	}
	say("the copy, refused: %s, %s: %s", response.Status, envelope.HeaderError, refusal)
	return nil
}
