package evidence

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"testing"
	"time"

	"github.com/emmansun/gmsm/sm2"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

var (
	bankKey, partnerKey = testkit.Must(sm2.GenerateKey(rand.Reader)), testkit.Must(sm2.GenerateKey(rand.Reader))
	bank                = testkit.Must(envelope.NewPublicKey(bankKey.Public()))
	trusted             = envelope.NewKeyring(envelope.TrustedKey{Key: bank})
)

func succeed(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t testing.TB, options Options) *Keeper {
	if options.Dir == "" {
		options.Dir = t.TempDir()
	}
	k := testkit.Must(Open(options, new(testkit.Log).Logger()))
	t.Cleanup(func() { _ = k.Close() })
	return k
}

func sign(target string, header map[string][]string) *envelope.SignedRequest {
	if header == nil {
		header = map[string][]string{}
	}
	header["Host"] = []string{"bank.example"}
	return testkit.Must(envelope.SignRequest(envelope.Request{Method: "GET", Target: target, Header: header}, nil, "acme", partnerKey, "x-api-key"))
}

func seal(chainHash envelope.Digest) []byte {
	var tree envelope.Tree
	statement := tree.Build([]envelope.Digest{{1}, chainHash}, bank.ID(), time.Now())
	return tree.AppendSeal(nil, 1, testkit.Must(envelope.Sign(bankKey, statement)))
}

// A live exchange is a bank's stream on its way through a verifier, into evidence.
type live struct {
	kept   *Exchange
	writer *envelope.StreamWriter
	reader *envelope.StreamReader
	frames []byte
	wire   bytes.Buffer
}

func startLive(k *Keeper, request *envelope.SignedRequest) *live {
	l := &live{kept: testkit.Must(k.Begin(request, Origin{}))}
	l.writer, l.frames, _ = envelope.StartStream(nil, envelope.Head{AppID: "acme", RequestDigest: request.Digest()}, nil)
	v := envelope.Verifier{Keys: trusted, AppID: "acme", RequestDigest: new(request.Digest()), Witness: l.kept.Keep}
	l.reader = v.Stream(&l.wire)
	return l
}

// send puts events under one seal, and returns the error of taking them.
func (l *live) send(events ...string) (err error) {
	for _, data := range events {
		var e envelope.Event
		e.Data = []byte(data)
		l.frames = testkit.Must(l.writer.AppendEvent(l.frames, &e))
	}
	l.wire.Write(envelope.AppendSeal(l.frames, seal(l.writer.Cut())))
	l.frames = nil
	for range max(1, len(events)) {
		_, err = l.reader.Next()
	}
	return err
}

func (l *live) complete(t testing.TB) {
	l.frames = testkit.Must(l.writer.AppendEnd(l.frames, envelope.ReasonComplete))
	if err := l.send(); !errors.Is(err, io.EOF) {
		t.Fatal(err)
	}
	succeed(t, l.kept.End("complete"))
}

func keepWhole(t testing.TB, k *Keeper, request *envelope.SignedRequest, body string) {
	kept := testkit.Must(k.Begin(request, Origin{}))
	response, chainHash, err := envelope.NewResponse(envelope.Head{AppID: "acme", RequestDigest: request.Digest(), Status: 200}, []byte(body), nil)
	succeed(t, err)
	response.SetSeal(seal(chainHash))
	_, _, err = (&envelope.Verifier{Keys: trusted, AppID: "acme", RequestDigest: new(request.Digest()), Witness: kept.Keep}).Response(response)
	succeed(t, errors.Join(err, kept.End("complete")))
}

func filesOf(k *Keeper) (files [][]byte) {
	for _, path := range testkit.Must(Files(k.options.Dir)) {
		files = append(files, testkit.Must(os.ReadFile(path)))
	}
	return files
}

func check(c Checker, files ...[]byte) (results []*Result, content string, err error) {
	var out bytes.Buffer
	c.Verifier.Keys, c.Content, c.Report = trusted, &out, func(r *Result) { results = append(results, r) }
	for _, file := range files {
		err = errors.Join(err, c.Read(bytes.NewReader(file)))
	}
	c.Finish()
	return results, out.String(), err
}
