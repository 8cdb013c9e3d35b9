package vectors

import (
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/emmansun/gmsm/sm3"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/vectors/internal/format"
)

var nonceForm = regexp.MustCompile(`^[0-9a-f]{32}$`)

// adoptRandomness checks the timestamp, nonce and signature that a signer drew,
// and puts them in place of the vector's, so that the rest can be compared.
func (c *checker) adoptRandomness(in format.Input, want, got *format.Answer) error {
	timestamp, nonce, encoded := got.Headers["bank-timestamp"], got.Headers["bank-nonce"], got.Headers["bank-signature"]
	seconds, _ := strconv.ParseInt(timestamp, 10, 64)
	signature, _ := base64.StdEncoding.DecodeString(encoded)
	switch {
	case strconv.FormatInt(seconds, 10) != timestamp || time.Since(time.Unix(seconds, 0)).Abs() > window:
		return fmt.Errorf("bank-timestamp %.40q is not the time in seconds", timestamp)
	case !nonceForm.MatchString(nonce):
		return fmt.Errorf("bank-nonce %.80q is not 32 lower-case hex digits", nonce)
	case c.nonces[nonce]:
		return errors.New("bank-nonce was used before")
	case len(signature) != len(envelope.Signature{}) || base64.StdEncoding.EncodeToString(signature) != encoded:
		return errors.New("bank-signature is not base64 of 64 bytes")
	}
	c.nonces[nonce] = true

	const lines = "\ntimestamp:%s\nnonce:%s\n"
	base := strings.Replace(want.Base, fmt.Sprintf(lines, want.Headers["bank-timestamp"], want.Headers["bank-nonce"]), fmt.Sprintf(lines, timestamp, nonce), 1)
	if key := must(envelope.NewPublicKey(privateKey(in.PrivateKey).Public())); !key.Verify([]byte(base), envelope.Signature(signature)) {
		return fmt.Errorf("bank-signature does not verify over %q", base)
	}
	want.RequestDigest, want.Headers = envelope.Digest(sm3.Sum([]byte(base))).String(), maps.Clone(want.Headers)
	want.Headers["bank-timestamp"], want.Headers["bank-nonce"], want.Headers["bank-signature"] = timestamp, nonce, encoded
	maps.DeleteFunc(got.Headers, func(name, _ string) bool {
		_, covered := want.Headers[name]
		return !covered && !strings.HasPrefix(name, "bank-")
	})
	return nil
}
