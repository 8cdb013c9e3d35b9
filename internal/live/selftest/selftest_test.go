package selftest

import (
	"slices"
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/envelope"
)

func TestThisBuildPasses(t *testing.T) {
	if err := Run(); err != nil {
		t.Fatal(err)
	}
}

func TestAnotherAnswerFailsAndIsNamed(t *testing.T) {
	for i, test := range tests {
		altered := slices.Clone(tests)
		altered[i].answer += "00"
		if err := run(altered); err == nil || !strings.Contains(err.Error(), "of "+test.name+" failed") {
			t.Errorf("%s: got %v", test.name, err)
		}
	}
}

func TestAnAlteredSignatureFails(t *testing.T) {
	altered := envelope.Signature(unhex(signature))
	altered[63] ^= 1
	if run([]test{{compute: func() ([]byte, error) { return nil, verify(altered) }}}) == nil {
		t.Error("it passed")
	}
}
