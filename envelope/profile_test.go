package envelope

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/emmansun/gmsm/sm2"
)

type examples struct {
	Keys map[string]struct {
		KeyID string `json:"key_id"`
	}
	Requests, Responses, Streams []struct {
		Name, Method, Target, Body, Base, Plaintext, Text, Reason string

		Headers  map[string]string
		Status   int
		Payloads []string
		BodyHex  string `json:"body_hex"`
		Digest   string `json:"request_digest"`
	}
}

func loadExamples(t *testing.T) (e examples) {
	if err := json.Unmarshal(must(os.ReadFile("../docs/profile-examples.json")), &e); err != nil {
		t.Fatal(err)
	}
	if len(e.Keys) != 3 || len(e.Requests) != 3 || len(e.Responses) != 2 || len(e.Streams) != 3 {
		t.Fatal("some examples are missing")
	}
	return e
}

func unhex(s string) []byte { return must(hex.DecodeString(s)) }

func TestExampleKeyIDs(t *testing.T) {
	for name, key := range loadExamples(t).Keys {
		if got := public(namedKey(name)).ID().String(); got != key.KeyID {
			t.Errorf("%s: got %s", name, got)
		}
	}
}

func TestExampleRequests(t *testing.T) {
	for _, example := range loadExamples(t).Requests {
		header := map[string][]string{}
		for name, value := range example.Headers {
			header[name] = []string{value}
		}
		s := must(ParseRequest(Request{example.Method, example.Target, header}))
		if string(s.Base) != example.Base || s.Digest().String() != example.Digest {
			t.Errorf("%s: the base is\n%s", example.Name, s.Base)
		}
		_, bodyErr := s.ReadBody(strings.NewReader(example.Body), 100)
		if err := errors.Join(s.Verify(public(partnerKey)), bodyErr); err != nil {
			t.Errorf("%s: %v", example.Name, err)
		}
	}
}

func TestExampleResponses(t *testing.T) {
	for _, example := range loadExamples(t).Responses {
		v := liveVerifier()
		v.RequestDigest = (*Digest)(unhex(example.Digest))
		head, body, err := v.Response(&Response{example.Status, example.Headers[HeaderHead], example.Headers[HeaderSeal], unhex(example.BodyHex)})
		if err != nil || string(body) != example.Plaintext {
			t.Fatalf("%s: got %q, %v", example.Name, body, err)
		}
		if rewritten := strictBase64.EncodeToString(head.record()); rewritten != example.Headers[HeaderHead] {
			t.Errorf("%s: we would write the head as %s", example.Name, head.record())
		}
	}
}

func TestExampleStreams(t *testing.T) {
	for _, example := range loadExamples(t).Streams {
		v := liveVerifier()
		v.RequestDigest = (*Digest)(unhex(example.Digest))
		if strings.Contains(example.Text, "resume_after") {
			v.TaskID, v.ResumeAfter = "t-1", 6
		}
		got, err := drain(v, example.Text)
		var reason Reason
		if end, ok := errors.AsType[*EndError](err); ok {
			reason = end.Reason
		} else if errors.Is(err, io.EOF) {
			reason = ReasonComplete
		}
		if !slices.Equal(got, example.Payloads) || string(reason) != example.Reason {
			t.Errorf("%s: got %q, %v", example.Name, got, err)
		}
	}
}

// gmsm v0.44.0 rejects this valid signature on amd64 with ADX.
func TestLibraryAcceptsTheCarryVector(t *testing.T) {
	key := must(NewPublicKey(must(sm2.NewPublicKey(unhex("04" +
		"ef4de57af00ae424c00c4caadff7193f804a19dd73a7e2954db9d0d15ab4cbba" +
		"67728c3f4572878b7a674735da9fde1682fe2d9e0799c4a5cde57e3d473039a2")))))
	signature := Signature(unhex(
		"be0ea64e1ec06f0d247093f3ccbbadcfb6260224272f86ddb78326e7cd6c7560" +
			"e9f6ab2fcc48a2cef94838e66b5c7e21fd8e4de25990dd98ca5243f4966f2853"))
	if !key.verifyDigest(Digest{}, signature) || key.verifyDigest(Digest{1}, signature) {
		t.Fatal("the signature must verify for the zero digest, and for no other")
	}
}
