package vectors

import (
	"encoding/hex"
	"errors"
	"net/http"
	"time"

	"github.com/emmansun/gmsm/sm2"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/vectors/internal/format"
)

// kinds gives each kind its side, and puts it to the product's own code.
var kinds = map[string]struct {
	side   string
	answer func(format.Input) (format.Answer, error)
}{
	"key_id":          {"partner", keyID},
	"sign":            {"partner", sign},
	"response":        {"partner", live.response},
	"stream":          {"partner", live.stream},
	"stored_response": {"evidence", stored.response},
	"stored_stream":   {"evidence", stored.stream},
	"key_set":         {"follower", followKeySet},
	"request":         {"bank", admit},
	"tree":            {"bank", buildTree},
	"cursor":          {"bank", parseCursor},
	"context":         {"upstream", openContext},
	"audit":           {"audit", verifyAudit},
	"artifact":        {"artifact", verifyArtifact},
	"intent":          {"payment", digestIntent},
	"approval":        {"payment", verifyApproval},
	"submission":      {"payment", checkSubmission},
	"statement":       {"payment", verifyStatement},
	"notice":          {"payment", verifyNotice},
}

// The errors of the kinds that have no classes in the envelope.
const errBadKey, errRefused envelope.Class = "bad_key", "refused"

func askThisBuild(q format.Question) (format.Answer, error) {
	got, err := kinds[q.Kind].answer(q.Input)
	if class, ok := errors.AsType[envelope.Class](err); ok {
		got.Error = string(class)
	} else if refusal, ok := errors.AsType[envelope.Refusal](err); ok {
		got.Error = string(refusal)
	} else {
		return got, err
	}
	got.Detail = err.Error()
	return got, nil
}

// must is for the parts of an input that no vector spoils.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func unhex(text string) []byte { return must(hex.DecodeString(text)) }

func privateKey(text string) *sm2.PrivateKey { return must(sm2.NewPrivateKey(unhex(text))) }

func publicKey(text string) (*envelope.PublicKey, error) {
	point, err := sm2.NewPublicKey(unhex(text))
	if err != nil {
		return nil, err
	}
	return envelope.NewPublicKey(point)
}

func trusted(keys []format.Key) (all []envelope.TrustedKey) {
	for _, k := range keys {
		key := envelope.TrustedKey{Key: must(publicKey(k.PublicKey))}
		if key.NotBefore = time.UnixMilli(k.NotBefore); k.NotAfter != 0 {
			key.NotAfter = time.UnixMilli(k.NotAfter)
		}
		all = append(all, key)
	}
	return all
}

func header(pairs format.Pairs) http.Header {
	h := http.Header{}
	for _, pair := range pairs {
		h.Add(pair[0], pair[1])
	}
	return h
}
