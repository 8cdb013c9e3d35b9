package envelope_test

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log"
	"time"

	"github.com/emmansun/gmsm/sm2"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/envelope/sse"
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

// The bank seals a stream, and the partner reads it. A stream that is cut short never looks complete.
func ExampleVerifier_Stream() {
	bankKey, bankPublic := newKey()
	head := envelope.Head{AppID: "acme", RequestDigest: envelope.Digest{1}, Status: 200}

	writer, wire, err := envelope.StartStream(nil, head, nil)
	if err != nil {
		log.Fatal(err)
	}
	seal := func() { // before each wait for input, whenever writer.MustCut says so, and at the end
		var tree envelope.Tree
		signature, err := envelope.Sign(bankKey, tree.Build([]envelope.Digest{writer.Cut()}, bankPublic.ID(), time.Now()))
		if err != nil {
			log.Fatal(err)
		}
		wire = envelope.AppendSeal(wire, tree.AppendSeal(nil, 0, signature))
	}
	if wire, err = writer.AppendEvent(wire, &envelope.Event{Event: sse.Event{Data: []byte("USD/CNY 7.10")}}); err != nil {
		log.Fatal(err)
	}
	seal()
	cutShort := len(wire)
	if wire, err = writer.AppendEnd(wire, envelope.ReasonComplete); err != nil {
		log.Fatal(err)
	}
	seal()

	verifier := envelope.Verifier{Keys: envelope.NewKeyring(envelope.TrustedKey{Key: bankPublic}), AppID: "acme", RequestDigest: &head.RequestDigest}
	for _, received := range [][]byte{wire, wire[:cutShort]} {
		stream := verifier.Stream(bytes.NewReader(received))
		event, err := stream.Next()
		for ; err == nil; event, err = stream.Next() {
			fmt.Println(string(event.Data))
		}
		fmt.Println("complete:", errors.Is(err, io.EOF), "cut:", errors.Is(err, envelope.ErrTruncated))
	}
	// Output:
	// USD/CNY 7.10
	// complete: true cut: false
	// USD/CNY 7.10
	// complete: false cut: true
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
