package envelope_test

import (
	"crypto/rand"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/emmansun/gmsm/sm2"

	"github.com/qifeng-gateway/qifeng/envelope"
)

// A partner signs a request, the bank seals an answer to it, and the partner verifies that.
func Example() {
	partnerKey, _ := newKey()
	bankKey, bankPublic := newKey()

	request, err := envelope.SignRequest(envelope.Request{
		Method: "GET", Target: "/rates", Header: map[string][]string{"Host": {"agents.bank.example"}},
	}, nil, "acme", partnerKey)
	if err != nil {
		log.Fatal(err)
	}

	head := envelope.Head{AppID: request.AppID, RequestDigest: request.Digest(), Status: 200}
	answer, chainHash, err := envelope.NewResponse(head, []byte("USD/CNY 7.10"), nil)
	if err != nil {
		log.Fatal(err)
	}
	var tree envelope.Tree
	signature, err := envelope.Sign(bankKey, tree.Build([]envelope.Digest{chainHash}, bankPublic.ID(), time.Now()))
	if err != nil {
		log.Fatal(err)
	}
	answer.SetSeal(tree.AppendSeal(nil, 0, signature))

	verifier := envelope.Verifier{Keys: envelope.NewKeyring(envelope.TrustedKey{Key: bankPublic}), AppID: "acme", RequestDigest: new(request.Digest())}
	_, body, err := verifier.Response(answer)
	fmt.Println(string(body), err)

	answer.Body = []byte("USD/CNY 9.99")
	_, _, err = verifier.Response(answer)
	fmt.Println("altered, and refused:", errors.Is(err, envelope.ErrBrokenChain))
	// Output:
	// USD/CNY 7.10 <nil>
	// altered, and refused: true
}

func newKey() (*sm2.PrivateKey, *envelope.PublicKey) {
	private, err := sm2.GenerateKey(rand.Reader)
	if err != nil {
		log.Fatal(err)
	}
	public, err := envelope.NewPublicKey(private.Public())
	if err != nil {
		log.Fatal(err)
	}
	return private, public
}
