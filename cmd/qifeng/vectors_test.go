package main

import (
	"strings"
	"testing"
)

func TestVectorsCheck(t *testing.T) {
	for _, c := range []struct {
		flags        []string
		code         int
		says, prints string
	}{
		{[]string{"--side", "audit", "--mutations", "5", "--seed", "7"}, 0, "", "5 of 5 mutations passed, with seed 7"},
		{[]string{"--exec", "cat", "--only", "^key/"}, 1, "checks failed", "FAIL key/an-ordinary-key"},
		{[]string{"--exec", ""}, 2, "--exec is empty", ""},
		{[]string{"--only", "("}, 2, "--only", ""},
		{[]string{"--only", "^key/", "--side", "audit"}, 1, "no vector", ""},
	} {
		p := launch(t, append([]string{"vectors", "check"}, c.flags...)...).expectExit(t, c.code, c.says)
		if !strings.Contains(p.stdout.String(), c.prints) {
			t.Errorf("%v printed %q, want %q", c.flags, &p.stdout, c.prints)
		}
	}
}
