package config

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestLeadingZerosAreNotOctal(t *testing.T) {
	path := filepath.Join(t.TempDir(), "zeros.yaml")
	if err := os.WriteFile(path, []byte("{accounts: [0010, 000, 0089, 0, 62220012345678901234567], count: 010, mask: 0x10}"), 0o600); err != nil {
		t.Fatal(err)
	}
	var got struct {
		Accounts    []string
		Count, Mask int
	}
	_, err := load(path, &got)
	if err != nil || !slices.Equal(got.Accounts, []string{"0010", "000", "0089", "0", "62220012345678901234567"}) || got.Count != 10 || got.Mask != 16 {
		t.Errorf("got %+v, %v", got, err)
	}
}
