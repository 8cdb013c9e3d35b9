package vectors

import (
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/auth/admission"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
	"github.com/qifeng-gateway/qifeng/internal/state/audit"
	"github.com/qifeng-gateway/qifeng/ledger"
	"github.com/qifeng-gateway/qifeng/proxy/behind"
	"github.com/qifeng-gateway/qifeng/vectors/internal/format"
)

const window = 300 * time.Second

var errStoreDown = errors.New("the vector's store is down")

// A scene is the clock, the body and the store that an input describes.
type scene struct {
	format.Input
	body    io.Reader
	elapsed int64
}

func newScene(in format.Input) *scene { return &scene{Input: in, body: bytes.NewReader(in.Body)} }

func (s *scene) now() time.Time { return time.UnixMilli(s.Now + s.elapsed) }

func (s *scene) Read(p []byte) (int, error) {
	s.elapsed = s.BodyTakes
	return s.body.Read(p)
}

func (s *scene) UseNonce(_ context.Context, app string, nonce [16]byte, _ int64) error {
	if s.StoreDown {
		return errStoreDown
	} else if s.UsedNonces[app] == hex.EncodeToString(nonce[:]) {
		return ledger.ErrReplayed
	}
	return nil
}

func (s *scene) firstUse(_ context.Context, id string, _ time.Time) (bool, error) {
	if s.StoreDown {
		return false, errStoreDown
	}
	return id != s.UsedID, nil
}

func admit(in format.Input) (format.Answer, error) {
	s, apps := newScene(in), identity.Registry{}
	for id, keys := range in.Apps {
		apps[id] = &identity.App{ID: id, SigningKeys: trusted(keys)}
	}
	v := admission.Verifier{Authorities: []string{in.Authority}, Apps: apps, Nonces: s, Window: window, MaxBody: in.MaxBody, Clock: s.now}
	var admitted *call.Admitted
	var signed *admission.Signed
	claim, err := v.Header(request(in))
	if err == nil {
		signed, err = v.Signature(claim, -1)
	}
	if err == nil {
		admitted, err = v.Body(context.Background(), signed, s)
	}
	if err != nil {
		refusal, _ := errors.AsType[envelope.Refusal](err)
		return format.Answer{Status: refusal.Status()}, err
	}
	return format.Answer{RequestDigest: admitted.Digest.String()}, nil
}

func buildTree(in format.Input) (format.Answer, error) {
	var leaves []envelope.Digest
	for _, leaf := range in.ChainHashes {
		leaves = append(leaves, envelope.Digest(unhex(leaf)))
	}
	var tree envelope.Tree
	got := format.Answer{Statement: string(tree.Build(leaves, envelope.KeyID(unhex(in.KeyID)), time.UnixMilli(in.Now)))}
	for i := range leaves {
		var seal struct {
			Path string `json:"path"`
		}
		if err := json.Unmarshal(tree.AppendSeal(nil, i, envelope.Signature{}), &seal); err != nil {
			return got, err
		}
		got.Paths = append(got.Paths, seal.Path)
	}
	return got, nil
}

func parseCursor(in format.Input) (format.Answer, error) {
	cursor, err := envelope.ParseCursor(in.Cursor)
	return format.Answer{Seq: cursor.Seq}, err
}

func openContext(in format.Input) (got format.Answer, err error) {
	s := newScene(in)
	options := behind.Options{Audience: in.Authority, FirstUse: s.firstUse, Clock: s.now}
	for _, key := range in.ContextKeys {
		options.Keys = append(options.Keys, behind.Key(unhex(key)))
	}
	w, r := httptest.NewRecorder(), httptest.NewRequest(in.Method, in.Target, s)
	r.Header = header(in.Headers)
	r.Host = r.Header.Get("Host")
	handler := http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { got.Subject = behind.From(r.Context()).Subject })
	if must(behind.Require(options))(handler).ServeHTTP(w, r); w.Code != http.StatusOK {
		err = fmt.Errorf("%w: %s", errRefused, w.Body)
	}
	return got, err
}

func verifyAudit(in format.Input) (got format.Answer, err error) {
	file, err := os.CreateTemp("", "qifeng-vector-")
	if err != nil {
		return got, err
	}
	defer func() { _ = os.Remove(file.Name()) }()
	if _, err := file.Write(in.Body); errors.Join(err, file.Close()) != nil {
		return got, fmt.Errorf("cannot write %s", file.Name())
	}
	report, err := audit.Source{Paths: []string{file.Name()}, Keys: envelope.NewKeyring(trusted(in.BankKeys)...)}.Verify(nil)
	if err == nil {
		err = report.Err()
	}
	if err != nil {
		return got, errors.Join(errRefused, err)
	}
	return format.Answer{Seq: report.Chains[0].Sealed}, nil
}
