package behind_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/emmansun/gmsm/sm3"

	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
	"github.com/qifeng-gateway/qifeng/internal/protocol/upstreamctx"
	"github.com/qifeng-gateway/qifeng/proxy/behind"
)

func ExampleRequire() {
	shared := behind.Key{1, 2, 3} // in a server, from ReadKey
	require, err := behind.Require(behind.Options{Keys: []behind.Key{shared}, Audience: "core.bank.example"})
	if err != nil {
		log.Fatal(err)
	}
	handler := require(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		fmt.Println("called by", behind.From(r.Context()).Subject)
	}))

	for _, request := range []*http.Request{fromGateway(shared), httptest.NewRequest("GET", "/balance", nil)} {
		answer := httptest.NewRecorder()
		handler.ServeHTTP(answer, request)
		fmt.Println(answer.Code)
	}
	// Output:
	// called by u-1001
	// 200
	// 403
}

// fromGateway does the gateway's part.
func fromGateway(shared behind.Key) *http.Request {
	r := httptest.NewRequest("GET", "/balance", nil)
	r.Header.Set(upstreamctx.Header, upstreamctx.NewSigner(upstreamctx.Key(shared)).Sign(upstreamctx.Request{
		Audience: "core.bank.example", Method: r.Method, Target: r.RequestURI, BodyDigest: sm3.Sum(nil),
		Caller: &identity.Caller{Principal: identity.Principal{Subject: "u-1001"}},
	}))
	return r
}
