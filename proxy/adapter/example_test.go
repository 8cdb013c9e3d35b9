package adapter_test

import (
	"crypto/rand"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/emmansun/gmsm/sm2"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/proxy/adapter"
)

// Give the client to an MCP or A2A SDK, or use it as it is.
func ExampleAdapter_RoundTrip() {
	partnerKey, _ := sm2.GenerateKey(rand.Reader)
	bankKey, _ := sm2.GenerateKey(rand.Reader)
	bankPublic, _ := envelope.NewPublicKey(bankKey.Public())
	bank := httptest.NewServer(standInGateway(bankKey, bankPublic))
	defer bank.Close()

	transport, err := adapter.New(adapter.Config{
		Gateway: bank.URL, AppID: "acme", Signer: partnerKey, BankKeys: []envelope.TrustedKey{{Key: bankPublic}},
	})
	if err != nil {
		log.Fatal(err)
	}
	client := &http.Client{Transport: transport}
	response, err := client.Get(bank.URL + "/rates")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	fmt.Println(response.StatusCode, string(body), err)
	// Output: 200 USD/CNY 7.10 <nil>
}

// standInGateway seals one answer for every request. Unlike a gateway, it lets anyone in.
func standInGateway(key *sm2.PrivateKey, public *envelope.PublicKey) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		r.Header.Set("Host", r.Host)
		request, err := envelope.ParseRequest(envelope.Request{Method: r.Method, Target: r.RequestURI, Header: r.Header})
		if err != nil {
			log.Fatal(err)
		}
		head := envelope.Head{AppID: request.AppID, RequestDigest: request.Digest(), Status: http.StatusOK}
		answer, chainHash, _ := envelope.NewResponse(head, []byte("USD/CNY 7.10"), nil)
		var tree envelope.Tree
		signature, _ := envelope.Sign(key, tree.Build([]envelope.Digest{chainHash}, public.ID(), time.Now()))
		answer.SetSeal(tree.AppendSeal(nil, 0, signature))
		w.Header().Set(envelope.HeaderHead, answer.Head)
		w.Header().Set(envelope.HeaderSeal, answer.Seal)
		_, _ = w.Write(answer.Body)
	}
}
