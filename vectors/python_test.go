package vectors

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/vectors/internal/format"
)

// python is Debian's, which sees Debian's packages whichever is first on the PATH.
const python = "/usr/bin/python3"

func TestThePythonVerifierPasses(t *testing.T) {
	t.Parallel()
	testkit.Need(t, "python3-cryptography", exec.Command(python, "-c", "import cryptography").Run())
	for _, path := range append(must(filepath.Glob("../sdk/python/*/*.py")), "../sdk/python/check.py") {
		must(os.ReadFile(path)) // so that a change to it is not hidden by a cached result
	}
	chosen := slices.DeleteFunc(slices.Clone(frozen()), func(v format.Vector) bool { return kinds[v.Kind].side != "partner" && v.Kind != "request" })
	p := must(startProgram(t.Context(), python+" -B ../sdk/python/check.py"))
	out, err := check(t, p.ask, chosen, 100)
	if t.Log(out); err != nil || len(chosen) < 700 {
		t.Errorf("%d vectors: %v", len(chosen), err)
	}
	if err := p.stop(); err != nil {
		t.Error(err)
	}
}
