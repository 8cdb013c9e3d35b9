package version

import "testing"

func TestABuildWithoutATagNamesItsCommit(t *testing.T) {
	for _, c := range []struct{ stamped, commit, want string }{
		{"v1.2.0", "0123456789ab", "v1.2.0"},
		{"v0.0.0-20270131080000-0123456789ab+dirty", "$Format:%H$", "v0.0.0-20270131080000-0123456789ab+dirty"},
		{"(devel)", "0123456789ab-dirty", "(devel), commit 0123456789ab-dirty"},
		{"", "$Format:%H$", "(devel), commit unknown"},
	} {
		if got := name(c.stamped, c.commit); got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}
